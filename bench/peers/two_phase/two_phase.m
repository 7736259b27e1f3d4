-- Two-phase commit.
const N: 3;
type RM: scalarset(N);
var
  rm: array [RM] of enum { working, prepared, committed, aborted };
  tm: enum { tm_init, tm_committed, tm_aborted };
  heard: array [RM] of boolean;
  mPrepared: array [RM] of boolean;
  mCommit: boolean;
  mAbort: boolean;

startstate begin
  for r: RM do rm[r] := working; heard[r] := false; mPrepared[r] := false; end;
  tm := tm_init; mCommit := false; mAbort := false;
end;

rule "TmCommit" tm = tm_init & forall r: RM do heard[r] end ==> begin tm := tm_committed; mCommit := true; end;
rule "TmAbort" tm = tm_init ==> begin tm := tm_aborted; mAbort := true; end;
ruleset r: RM do
  rule "TmHear" tm = tm_init & mPrepared[r] ==> begin heard[r] := true; end;
  rule "RmPrepare" rm[r] = working ==> begin rm[r] := prepared; mPrepared[r] := true; end;
  rule "RmGiveUp" rm[r] = working ==> begin rm[r] := aborted; end;
  rule "RmCommit" mCommit ==> begin rm[r] := committed; end;
  rule "RmAbort" mAbort ==> begin rm[r] := aborted; end;
end;

invariant "Consistent"
  !(exists r: RM do rm[r] = committed end & exists r: RM do rm[r] = aborted end);
