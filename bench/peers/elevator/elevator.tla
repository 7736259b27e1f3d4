---- MODULE elevator ----
\* Twin of models/ports/elevator.py. Cars have negative numbers, so that a person's place is one integer.
\* The configuration leaves out the two liveness properties, which TLC does not finish under this much fairness.
EXTENDS Integers
CONSTANTS People, Cars, Floors
VARIABLES person, car, calls
vars == <<person, car, calls>>
P == 1 .. People
E == -Cars .. -1
F == 1 .. Floors
AllCalls == F \X {1, -1}
Between(here, there) == IF there > here THEN 1 ELSE -1
CallOf(p) == <<person[p].at, Between(person[p].at, person[p].to)>>
WaitsFor(p, call) == person[p].waiting /\ CallOf(p) = call
Serves(e) == <<car[e].floor, car[e].way>>
NextFloor(e) == car[e].floor + IF car[e].way = 1 THEN 1 ELSE -1
Boarding(e) == {p \in P : WaitsFor(p, Serves(e))}
Leaving(e) == {p \in P : person[p].at = e /\ person[p].to = car[e].floor}
ShouldOpen(e) == Serves(e) \in calls \/ car[e].floor \in car[e].buttons
Approaches(e, call) == car[e].way = call[2] /\ (car[e].floor = call[1] \/ Between(car[e].floor, call[1]) = call[2])
Distance(e, call) == (call[1] - car[e].floor) * Between(car[e].floor, call[1])

Init == /\ person \in [P -> [at : F, to : F, waiting : {FALSE}]] /\ calls = {}
        /\ car \in [E -> [floor : F, way : {0}, open : {FALSE}, buttons : {{}}]]
Pick(p) == /\ ~person[p].waiting /\ UNCHANGED <<car, calls>>
           /\ \E f \in F \ {person[p].at} : person' = [person EXCEPT ![p].to = f]
Call(p) == /\ ~person[p].waiting /\ person[p].at # person[p].to /\ UNCHANGED car
           /\ calls' = IF \E e \in E : car[e].open /\ Serves(e) = CallOf(p) THEN calls ELSE calls \cup {CallOf(p)}
           /\ person' = [person EXCEPT ![p].waiting = TRUE]
Open(e) == /\ ~car[e].open /\ ShouldOpen(e) /\ calls' = calls \ {Serves(e)} /\ UNCHANGED person
           /\ car' = [car EXCEPT ![e].open = TRUE, ![e].buttons = @ \ {car[e].floor}]
Enter(e) == /\ car[e].open /\ Boarding(e) # {} /\ UNCHANGED calls
            /\ person' = [p \in P |-> IF p \in Boarding(e) THEN [person[p] EXCEPT !.at = e] ELSE person[p]]
            /\ car' = [car EXCEPT ![e].buttons = @ \cup {person[p].to : p \in Boarding(e)}]
Leave(e) == /\ car[e].open /\ Leaving(e) # {} /\ UNCHANGED <<car, calls>>
            /\ person' = [p \in P |-> IF p \in Leaving(e)
                                      THEN [person[p] EXCEPT !.at = car[e].floor, !.waiting = FALSE] ELSE person[p]]
Close(e) == /\ car[e].open /\ Boarding(e) = {} /\ Leaving(e) = {}
            /\ car' = [car EXCEPT ![e].open = FALSE] /\ UNCHANGED <<person, calls>>
Move(e) == /\ car[e].way # 0 /\ ~car[e].open /\ car[e].floor \notin car[e].buttons /\ NextFloor(e) \in F
           /\ Serves(e) \in calls => \E other \in E \ {e} : Serves(other) = Serves(e)
           /\ car' = [car EXCEPT ![e].floor = NextFloor(e)] /\ UNCHANGED <<person, calls>>
Stop(e) == /\ ~car[e].open /\ ~ShouldOpen(e) /\ NextFloor(e) \notin F
           /\ car' = [car EXCEPT ![e].way = 0] /\ UNCHANGED <<person, calls>>
Dispatch(call) ==
    LET free == {e \in E : car[e].way = 0 \/ Approaches(e, call)}
        closest == CHOOSE e \in free : \A other \in free : Distance(e, call) <= Distance(other, call)
    IN /\ call \in calls /\ free # {} /\ car[closest].way = 0 /\ UNCHANGED <<person, calls>>
       /\ car' = [car EXCEPT ![closest].floor = call[1], ![closest].way = call[2]]
Next == \/ \E p \in P : Pick(p) \/ Call(p)
        \/ \E e \in E : Open(e) \/ Enter(e) \/ Leave(e) \/ Close(e) \/ Move(e) \/ Stop(e)
        \/ \E call \in AllCalls : Dispatch(call)
Spec == /\ Init /\ [][Next]_vars /\ \A p \in P : WF_vars(Call(p))
        /\ \A call \in AllCalls : SF_vars(Dispatch(call))
        /\ \A e \in E : /\ WF_vars(Open(e)) /\ WF_vars(Enter(e)) /\ WF_vars(Leave(e)) /\ WF_vars(Stop(e))
                        /\ SF_vars(Close(e)) /\ SF_vars(Move(e))

TypeOK == /\ \A p \in P : person[p].to \in F /\ person[p].at \in E \cup F
          /\ calls \subseteq AllCalls /\ \A e \in E : car[e].floor \in F /\ car[e].buttons \subseteq F
Safety == /\ \A e \in E : LET riders == {p \in P : person[p].at = e} IN
                 /\ car[e].buttons \subseteq {person[p].to : p \in riders}
                 /\ \A p \in riders : person[p].to = car[e].floor \/ car[e].way = Between(car[e].floor, person[p].to)
          /\ \A call \in calls : \E p \in P : WaitsFor(p, call)
CallIsServed == \A call \in {c \in AllCalls : c[1] + c[2] \in F} : call \in calls ~> \E e \in E : Serves(e) = call
PersonArrives == \A p \in P : person[p].waiting ~> person[p].at = person[p].to
====
