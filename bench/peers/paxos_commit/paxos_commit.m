-- Twin of models/ports/paxos_commit.py. Values: 0 none, 1 prepared, 2 aborted. A quorum is "all but x".
const RM: 2;
type R: 0..RM-1; A: 0..2; B: 0..1; V: 1..2;
var rm: array[R] of 0..3; -- working, prepared, aborted, committed
    acc: array[R] of array[A] of record mbal: B; bal: -1..1; val: 0..2; sent1b: boolean; pbal: -1..1; pval: 0..2; m2b: array[B] of 0..2; end;
    m1a: array[R] of boolean; m2a: array[R] of array[B] of 0..2; commit: boolean; abort: boolean;
function decided(r: R; v: V): boolean; begin return exists b: B do exists x: A do forall a: A do a = x | acc[r][a].m2b[b] = v end end end; end;
startstate begin commit := false; abort := false; for r: R do rm[r] := 0; m1a[r] := false; for b: B do m2a[r][b] := 0; end;
  for a: A do acc[r][a].mbal := 0; acc[r][a].bal := -1; acc[r][a].val := 0; acc[r][a].sent1b := false; acc[r][a].pbal := -1; acc[r][a].pval := 0; for b: B do acc[r][a].m2b[b] := 0; end; end; end; end;
ruleset r: R do
  ruleset v: V do rule "vote" rm[r] = 0 ==> begin rm[r] := v; m2a[r][0] := v; end; end;
  rule "learn commit" commit ==> begin rm[r] := 3; end;
  rule "learn abort" abort ==> begin rm[r] := 2; end;
  rule "1a" true ==> begin m1a[r] := true; end;
  ruleset x: A do rule "2a" m2a[r][1] = 0 & forall a: A do a = x | acc[r][a].sent1b end ==> begin
    m2a[r][1] := 2; for a: A do if a != x & acc[r][a].pbal = 0 then m2a[r][1] := acc[r][a].pval; end; end; end; end;
  ruleset a: A do
    rule "1b" m1a[r] & acc[r][a].mbal < 1 ==> begin acc[r][a].mbal := 1; acc[r][a].sent1b := true; acc[r][a].pbal := acc[r][a].bal; acc[r][a].pval := acc[r][a].val; end;
    ruleset b: B do rule "2b" m2a[r][b] != 0 & acc[r][a].mbal <= b ==> begin acc[r][a].mbal := b; acc[r][a].bal := b; acc[r][a].val := m2a[r][b]; acc[r][a].m2b[b] := m2a[r][b]; end; end;
  end;
end;
rule "commit" forall r: R do decided(r, 1) end ==> begin commit := true; end;
rule "abort" exists r: R do decided(r, 2) end ==> begin abort := true; end;
invariant "consistent" forall r: R do forall s: R do !(rm[r] = 3 & rm[s] = 2) end end;
