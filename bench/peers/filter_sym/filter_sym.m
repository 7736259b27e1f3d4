-- Peterson's filter lock, scanning in any order (symmetric).
const N: 3;
type Proc: scalarset(N);
var
  pc: array [Proc] of enum { raise, yield, scan, check, critical };
  level: array [Proc] of 0 .. N - 1;
  todo: array [Proc] of array [Proc] of boolean;
  victim: array [1 .. N - 1] of Proc;  -- undefined: none

procedure pass(i: Proc); begin
  if level[i] = N - 1 then pc[i] := critical; else pc[i] := raise; end;
end;
procedure rescan(i: Proc); begin
  pc[i] := scan;
  for j: Proc do todo[i][j] := j != i; end;
end;

startstate begin
  for i: Proc do pc[i] := raise; level[i] := 0; for j: Proc do todo[i][j] := false; end; end;
  undefine victim;
end;

ruleset i: Proc do
  rule "Raise" pc[i] = raise ==> begin level[i] := level[i] + 1; pc[i] := yield; end;
  rule "Yield" pc[i] = yield ==> begin victim[level[i]] := i; rescan(i); end;
  ruleset j: Proc do
    rule "Scan" todo[i][j] ==> begin
      if level[j] >= level[i] then
        pc[i] := check;
        for x: Proc do todo[i][x] := false; end;
      else
        todo[i][j] := false;
        if forall x: Proc do !todo[i][x] end then pass(i); end;
      end;
    end;
  end;
  rule "Check" pc[i] = check ==> begin if victim[level[i]] = i then rescan(i); else pass(i); end; end;
  rule "Leave" pc[i] = critical ==> begin level[i] := 0; pc[i] := raise; end;
end;

invariant "Mutex"
  forall i: Proc do pc[i] = critical -> forall j: Proc do j = i | pc[j] != critical end end;
