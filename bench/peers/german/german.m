-- German's directory protocol, with data. "undefined" stands for none.
const N: 2;
const V: 2;
type
  Client: scalarset(N);
  Val: scalarset(V);
  Req: enum { no_req, req_s, req_e };
var
  c: array [Client] of record
    line: enum { I, S, E }; data: Val;
    req: Req;
    down: enum { no_down, inv, gnt_s, gnt_e }; downData: Val;
    ack: boolean; ackData: Val;
    sharer: boolean; toInv: boolean;
  end;
  serving: Req;
  client: Client;
  excl: boolean;
  mem: Val;
  latest: Val;

ruleset v: Val do startstate begin
  undefine c; undefine client;
  for i: Client do
    c[i].line := I; c[i].req := no_req; c[i].down := no_down;
    c[i].ack := false; c[i].sharer := false; c[i].toInv := false;
  end;
  serving := no_req; excl := false; mem := v; latest := v;
end; end;

ruleset i: Client do
  rule "AskS" c[i].req = no_req & c[i].line = I ==> begin c[i].req := req_s; end;
  rule "AskE" c[i].req = no_req & c[i].line != E ==> begin c[i].req := req_e; end;
  rule "Pick" serving = no_req & c[i].req != no_req ==> begin
    serving := c[i].req; client := i; c[i].req := no_req;
    for j: Client do c[j].toInv := c[j].sharer; end;
  end;
  rule "Invalidate" c[i].toInv & c[i].down = no_down & (serving = req_e | (serving = req_s & excl)) ==> begin
    c[i].down := inv; c[i].toInv := false;
  end;
  rule "Ack" c[i].down = inv & !c[i].ack ==> begin
    c[i].down := no_down; c[i].ack := true;
    if c[i].line = E then c[i].ackData := c[i].data; end;
    c[i].line := I; undefine c[i].data;
  end;
  rule "TakeAck" c[i].ack & serving != no_req ==> begin
    c[i].ack := false; c[i].sharer := false;
    if excl then excl := false; mem := c[i].ackData; undefine c[i].ackData; end;
  end;
  rule "Grant"
    serving != no_req & client = i & c[i].down = no_down & !excl &
    (serving = req_s | forall j: Client do !c[j].sharer end)
  ==> begin
    if serving = req_e then c[i].down := gnt_e; excl := true; else c[i].down := gnt_s; end;
    c[i].downData := mem; c[i].sharer := true; serving := no_req; undefine client;
  end;
  rule "TakeGrant" c[i].down = gnt_s | c[i].down = gnt_e ==> begin
    if c[i].down = gnt_e then c[i].line := E; else c[i].line := S; end;
    c[i].data := c[i].downData; c[i].down := no_down; undefine c[i].downData;
  end;
  ruleset v: Val do
    rule "Store" c[i].line = E ==> begin c[i].data := v; latest := v; end;
  end;
end;

invariant "Exclusive"
  forall i: Client do c[i].line = E -> forall j: Client do j = i | c[j].line = I end end;
invariant "Fresh"
  (excl | mem = latest) & forall i: Client do c[i].line = I | c[i].data = latest end;
