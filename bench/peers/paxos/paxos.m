-- Single-decree Paxos, monotonic message set. "undefined" stands for none.
const N: 3;
const V: 2;
const B: 2;
const Q: N / 2 + 1;
type
  Acc: scalarset(N);
  Val: scalarset(V);
  Bal: 0 .. B - 1;
  OptBal: -1 .. B - 1;
var
  acc: array [Acc] of record promised: OptBal; vbal: OptBal; vval: Val; end;
  m1a: array [Bal] of boolean;
  m1b: array [Acc] of array [Bal] of record vbal: OptBal; vval: Val; end;  -- vbal undefined: not sent
  m2a: array [Bal] of Val;
  m2b: array [Acc] of array [Bal] of boolean;  -- its value is m2a[b]

-- How many ballot-b promises report a last vote at or below c
function upto(b: Bal; c: OptBal): 0 .. N;
var n: 0 .. N;
begin
  n := 0;
  for a: Acc do if !isundefined(m1b[a][b].vbal) & m1b[a][b].vbal <= c then n := n + 1; end; end;
  return n;
end;

function chosen(b: Bal): boolean;
var n: 0 .. N;
begin
  n := 0;
  for a: Acc do if m2b[a][b] then n := n + 1; end; end;
  return n >= Q;
end;

startstate begin
  undefine acc; undefine m1b; undefine m2a;
  for a: Acc do
    acc[a].promised := -1; acc[a].vbal := -1;
    for b: Bal do m2b[a][b] := false; end;
  end;
  for b: Bal do m1a[b] := false; end;
end;

ruleset b: Bal do
  rule "Prepare" true ==> begin m1a[b] := true; end;
  ruleset a: Acc do
    rule "Promise" m1a[b] & b > acc[a].promised ==> begin
      acc[a].promised := b;
      m1b[a][b].vbal := acc[a].vbal;
      if acc[a].vbal >= 0 then m1b[a][b].vval := acc[a].vval; end;
    end;
    rule "Accept" !isundefined(m2a[b]) & b >= acc[a].promised ==> begin
      acc[a].promised := b; acc[a].vbal := b; acc[a].vval := m2a[b];
      m2b[a][b] := true;
    end;
  end;
  ruleset v: Val do
    rule "Propose"
      isundefined(m2a[b]) &
      (upto(b, -1) >= Q |
       exists a: Acc do
         !isundefined(m1b[a][b].vval) & m1b[a][b].vval = v & upto(b, m1b[a][b].vbal) >= Q
       end)
    ==> begin m2a[b] := v; end;
  end;
end;

invariant "Agreement"
  forall b: Bal do chosen(b) -> forall c: Bal do (c > b & chosen(c)) -> m2a[b] = m2a[c] end end;
