-- Twin of EWD998 in models/ports/ewd998.py.
const N: 3;
type P: 0..N-1;
var active: array[P] of boolean; black: array[P] of boolean; counter: array[P] of -20..3; pending: array[P] of 0..3;
    pos: P; q: -40..9; tblack: boolean;
function sumc(a: 0..N; b: -1..N): -99..99; var s: -99..99; begin s := 0; for i: P do if i >= a & i <= b then s := s + counter[i]; end; end; return s; end;
function sump(): 0..99; var s: 0..99; begin s := 0; for i: P do s := s + pending[i]; end; return s; end;
ruleset a: 0..(1 << N) - 1; c: 0..(1 << N) - 1; t: P do startstate begin
  for i: P do active[i] := (a >> i) % 2 = 1; black[i] := (c >> i) % 2 = 1; end;
  for i: P do counter[i] := 0; pending[i] := 0; end; pos := t; q := 0; tblack := true; end; end;
rule "probe" pos = 0 & (tblack | black[0] | counter[0] + q > 0) ==> begin pos := N-1; q := 0; tblack := false; black[0] := false; end;
rule "pass" pos != 0 & !active[pos] & q + counter[pos] <= 9 ==> begin q := q + counter[pos]; tblack := tblack | black[pos]; black[pos] := false; pos := pos - 1; end;
ruleset i: P do
  ruleset j: P do rule "send" i != j & active[i] & counter[i] < 3 & pending[j] < 3 ==> begin counter[i] := counter[i] + 1; pending[j] := pending[j] + 1; end; end;
  rule "recv" pending[i] > 0 ==> begin pending[i] := pending[i] - 1; counter[i] := counter[i] - 1; black[i] := true; active[i] := true; end;
  rule "off" active[i] ==> begin active[i] := false; end;
end;
invariant "detection" (pos = 0 & !tblack & q + counter[0] = 0 & !black[0] & !active[0]) -> (sump() = 0 & forall i: P do !active[i] end);
invariant "safra" sump() = sumc(0, N-1) & ((forall i: P do i > pos -> !active[i] end & q = sumc(pos+1, N-1)) | sumc(0, pos) + q > 0 | exists i: P do i <= pos & black[i] end | tblack);
