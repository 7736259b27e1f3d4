"""Several elevator cars that serve people.

Ported from MultiCarElevator/Elevator in tlaplus/Examples.
"""

from enum import IntEnum
from typing import NamedTuple

from mcheck import Protocol, action, choose, eventually, invariant, require


class Direction(IntEnum):
    DOWN = -1
    STILL = 0
    UP = 1

    @classmethod
    def between(cls, here, there):
        return cls.UP if there > here else cls.DOWN


class Call(NamedTuple):
    floor: int
    direction: Direction


class Person:
    def __init__(self, location, destination):
        self.location = location  # a floor, or the name of a car
        self.destination = destination
        self.waiting = False

    @property
    def call(self):
        return Call(self.location, Direction.between(self.location, self.destination))

    def waits_for(self, call):
        return self.waiting and self.location == call.floor and self.call == call


class Car:
    def __init__(self, floor):
        self.floor = floor
        self.direction = Direction.STILL
        self.doors_open = False
        self.buttons = set()

    @property
    def serves(self):
        return Call(self.floor, self.direction)

    @property
    def next_floor(self):
        return self.floor + (1 if self.direction is Direction.UP else -1)

    def approaches(self, call):
        return self.direction == call.direction and (
            self.floor == call.floor or Direction.between(self.floor, call.floor) == call.direction
        )


class Elevator(Protocol):
    def __init__(self, people=2, cars=2, floors=3):
        self.floors = range(1, floors + 1)
        self.all_calls = tuple(Call(f, d) for f in self.floors for d in (Direction.UP, Direction.DOWN))
        self.people = {f"p{i}": Person(choose(self.floors), choose(self.floors)) for i in range(people)}
        self.cars = {f"e{i}": Car(choose(self.floors)) for i in range(cars)}
        self.calls = set()

    def boarding(self, e):
        return [p for p in self.people.values() if p.waits_for(self.cars[e].serves)]

    def leaving(self, e):
        return [p for p in self.people.values() if p.location == e and p.destination == self.cars[e].floor]

    def should_open(self, car):
        return car.serves in self.calls or car.floor in car.buttons

    @action(p=lambda s: s.people, optional=True)
    def pick_destination(self, p):
        person = self.people[p]
        require(not person.waiting)
        person.destination = choose([f for f in self.floors if f != person.location])

    @action(p=lambda s: s.people, fair="weak")
    def call_elevator(self, p):
        person = self.people[p]
        require(not person.waiting and person.location != person.destination)
        if not any(car.doors_open and car.serves == person.call for car in self.cars.values()):
            self.calls.add(person.call)
        person.waiting = True

    @action(e=lambda s: s.cars, fair="weak")
    def open_doors(self, e):
        car = self.cars[e]
        require(not car.doors_open and self.should_open(car))
        car.doors_open = True
        car.buttons.discard(car.floor)
        self.calls.discard(car.serves)

    @action(e=lambda s: s.cars, fair="weak")
    def enter(self, e):
        require(self.cars[e].doors_open)
        for person in self.boarding(e):
            person.location = e
            self.cars[e].buttons.add(person.destination)

    @action(e=lambda s: s.cars, fair="weak")
    def leave(self, e):
        require(self.cars[e].doors_open)
        for person in self.leaving(e):
            person.location, person.waiting = self.cars[e].floor, False

    @action(e=lambda s: s.cars, fair="strong")
    def close_doors(self, e):
        require(self.cars[e].doors_open and not self.boarding(e) and not self.leaving(e))
        self.cars[e].doors_open = False

    @action(e=lambda s: s.cars, fair="strong")
    def move(self, e):
        car = self.cars[e]
        require(car.direction is not Direction.STILL and not car.doors_open and car.floor not in car.buttons)
        if car.serves in self.calls:
            require(any(other is not car and other.serves == car.serves for other in self.cars.values()))
        require(car.next_floor in self.floors)
        car.floor = car.next_floor

    @action(e=lambda s: s.cars, fair="weak")
    def stop(self, e):
        car = self.cars[e]
        require(not car.doors_open and not self.should_open(car) and car.next_floor not in self.floors)
        car.direction = Direction.STILL

    @action(call=lambda s: s.all_calls, fair="strong")
    def dispatch(self, call):
        require(call in self.calls)
        free = [car for car in self.cars.values() if car.direction is Direction.STILL or car.approaches(call)]
        require(free)
        closest = min(free, key=lambda car: abs(car.floor - call.floor))
        if closest.direction is Direction.STILL:
            closest.floor, closest.direction = call

    @invariant
    def type_ok(self):
        return (
            all(
                p.destination in self.floors and (p.location in self.cars or p.location in self.floors)
                for p in self.people.values()
            )
            and self.calls <= set(self.all_calls)
            and all(
                car.floor in self.floors and car.buttons <= set(self.floors) for car in self.cars.values()
            )
        )

    @invariant
    def safety(self):
        for e, car in self.cars.items():
            riders = [p for p in self.people.values() if p.location == e]
            assert car.buttons <= {p.destination for p in riders}
            for p in riders:
                assert p.destination == car.floor or car.direction == Direction.between(
                    car.floor, p.destination
                )
        for call in self.calls:
            assert any(p.waits_for(call) for p in self.people.values())

    @eventually(
        call=lambda s: s.all_calls,
        after=lambda s, call: call in s.calls or call.floor + call.direction not in s.floors,
    )
    def call_is_served(self, call):
        return call.floor + call.direction not in self.floors or any(
            car.serves == call for car in self.cars.values()
        )

    @eventually(p=lambda s: s.people, after=lambda s, p: s.people[p].waiting)
    def person_arrives(self, p):
        return self.people[p].location == self.people[p].destination
