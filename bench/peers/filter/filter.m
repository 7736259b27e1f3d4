-- Peterson's filter lock, scanning in index order (so not symmetric).
const N: 3;
type Proc: 0 .. N - 1;
var
  pc: array [Proc] of enum { raise, yield, scan, check, critical };
  level: array [Proc] of 0 .. N - 1;
  k: array [Proc] of Proc;
  victim: array [1 .. N - 1] of Proc;  -- undefined: none

procedure pass(i: Proc); begin
  k[i] := 0;
  if level[i] = N - 1 then pc[i] := critical; else pc[i] := raise; end;
end;
procedure rescan(i: Proc); begin
  pc[i] := scan;
  if i = 0 then k[i] := 1; else k[i] := 0; end;
end;

startstate begin
  for i: Proc do pc[i] := raise; level[i] := 0; k[i] := 0; end;
  undefine victim;
end;

ruleset i: Proc do
  rule "Raise" pc[i] = raise ==> begin level[i] := level[i] + 1; pc[i] := yield; end;
  rule "Yield" pc[i] = yield ==> begin victim[level[i]] := i; rescan(i); end;
  rule "Scan" pc[i] = scan ==> var n: 0 .. N; begin
    if level[k[i]] >= level[i] then pc[i] := check; k[i] := 0;
    else
      n := k[i] + 1;
      if n = i then n := n + 1; end;
      if n = N then pass(i); else k[i] := n; end;
    end;
  end;
  rule "Check" pc[i] = check ==> begin if victim[level[i]] = i then rescan(i); else pass(i); end; end;
  rule "Leave" pc[i] = critical ==> begin level[i] := 0; pc[i] := raise; end;
end;

invariant "Mutex"
  forall i: Proc do pc[i] = critical -> forall j: Proc do j = i | pc[j] != critical end end;
