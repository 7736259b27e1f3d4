-- Twin of models/ports/lamport_mutex.py, for MAXC up to 6. Message: 0 none, 1..6 req(clock), 7 ack, 8 rel.
const N: 3;
const MAXC: 6;
type P: 0..N-1; Q: record len: 0..4; m: array[0..3] of 0..8; end;
var clock: array[P] of 1..MAXC; req: array[P] of array[P] of 0..MAXC; ack: array[P] of array[P] of boolean;
    net: array[P] of array[P] of Q; crit: array[P] of boolean;
procedure snd(p: P; q: P; m: 0..8); begin net[p][q].m[net[p][q].len] := m; net[p][q].len := net[p][q].len + 1; end;
procedure pop(p: P; q: P); begin for i := 0 to 2 do net[p][q].m[i] := net[p][q].m[i+1]; end; net[p][q].m[3] := 0; net[p][q].len := net[p][q].len - 1; end;
startstate begin for p: P do clock[p] := 1; crit[p] := false; for q: P do req[p][q] := 0; ack[p][q] := false; net[p][q].len := 0; for i := 0 to 3 do net[p][q].m[i] := 0; end; end; end; end;
ruleset p: P do
  rule "request" req[p][p] = 0 ==> begin req[p][p] := clock[p]; for q: P do ack[p][q] := (q = p); if q != p then snd(p, q, clock[p]); end; end; end;
  rule "enter" forall q: P do ack[p][q] & (q = p | req[p][q] = 0 | req[p][p] < req[p][q] | (req[p][p] = req[p][q] & p < q)) end ==> begin crit[p] := true; end;
  rule "leave" crit[p] ==> begin crit[p] := false; req[p][p] := 0; for q: P do ack[p][q] := false; if q != p then snd(p, q, 8); end; end; end;
  ruleset q: P do
    rule "req" net[q][p].len > 0 & net[q][p].m[0] < MAXC & clock[p] < MAXC ==> begin
      req[p][q] := net[q][p].m[0]; clock[p] := (req[p][q] > clock[p] ? req[p][q] : clock[p]) + 1; pop(q, p); snd(p, q, 7); end;
    rule "ack" net[q][p].m[0] = 7 ==> begin ack[p][q] := true; pop(q, p); end;
    rule "rel" net[q][p].m[0] = 8 ==> begin req[p][q] := 0; pop(q, p); end;
  end;
end;
invariant "mutex" forall p: P do forall q: P do (crit[p] & crit[q]) -> p = q end end;
invariant "bounded" forall p: P do forall q: P do net[p][q].len <= 3 end end;
