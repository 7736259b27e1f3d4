-- Majority vote over an unordered, lossy network. "undefined" stands for none.
const N: 3;
const P: 2;
const Q: N / 2 + 1;
type
  Voter: scalarset(N);
  Prop: scalarset(P);
var
  phase: array [Prop] of enum { idle, collecting, committed };
  tally: array [Prop] of 0 .. Q;
  voter: array [Voter] of record
    voted: Prop;
    decided: Prop;
    net: array [Prop] of record ask: boolean; vote: boolean; commit: boolean; end;  -- in flight
  end;

startstate begin
  undefine voter;
  for p: Prop do
    phase[p] := idle; tally[p] := 0;
    for a: Voter do
      voter[a].net[p].ask := false; voter[a].net[p].vote := false; voter[a].net[p].commit := false;
    end;
  end;
end;

ruleset p: Prop do
  rule "Propose" phase[p] = idle ==> begin
    phase[p] := collecting;
    for a: Voter do voter[a].net[p].ask := true; end;
  end;
  ruleset a: Voter do
    rule "OnAsk" voter[a].net[p].ask ==> begin
      voter[a].net[p].ask := false;
      if isundefined(voter[a].voted) then voter[a].voted := p; voter[a].net[p].vote := true; end;
    end;
    rule "OnVote" voter[a].net[p].vote ==> begin
      voter[a].net[p].vote := false;
      if phase[p] = collecting then
        tally[p] := tally[p] + 1;
        if tally[p] = Q then
          phase[p] := committed;
          for x: Voter do voter[x].net[p].commit := true; end;
        end;
      end;
    end;
    rule "OnCommit" voter[a].net[p].commit ==> begin voter[a].net[p].commit := false; voter[a].decided := p; end;
    rule "DropAsk" voter[a].net[p].ask ==> begin voter[a].net[p].ask := false; end;
    rule "DropVote" voter[a].net[p].vote ==> begin voter[a].net[p].vote := false; end;
    rule "DropCommit" voter[a].net[p].commit ==> begin voter[a].net[p].commit := false; end;
  end;
end;

function taken(p: Prop): boolean; begin
  return phase[p] = committed | exists a: Voter do !isundefined(voter[a].decided) & voter[a].decided = p end;
end;
invariant "Agreement"
  forall p: Prop do taken(p) -> forall q: Prop do q = p | !taken(q) end end;
