"""`make soak`: seeded schedules of faults over every module that writes.

A seed picks a world from `scenarios/`, a `concurrency`, and a schedule of these steps:

1. One or two runs with one to three faults each. They have a `request_timeout` of 1 s, and must end in 30 s.
2. A clean run, and one more.
3. Up to two runs with a typo each: a doubled letter in a name, glob, selector or set, or an emptied list.
4. One object is edited, deleted or brought back, and some reads fail. Then the module is asked in check mode,
   and so is its `_info` module. About one schedule in seven also runs `audit`.

Every run is a process of its own, and `checks.py` compares it with a run without faults in the same world. A
watch records every version of every Secret, so a value that is wrong only for a moment is seen too.

Some differences are excused. An object that the rival writer changed need not be done after that run, nor one
whose owner it deleted, and workloads beside them may roll again. A terminating namespace is left out. The
fault `unmarked-cache` waives the checks that rest on fresh reads, and an overlap waives the count of rolls.

`make soak ARGS=--watch` plays other schedules, against the playbook watch. `watching.py` describes them.
`make soak ARGS=--rollouts` kills runs in waves and in rollbacks. `rollouts.py` describes that.

`defects.py` breaks the collection on purpose, to show that each check can fail. To add a world, write a
`Scenario` and put it in `ROTATION` in `schedule.py`. `make soak SEEDS=83` replays a seed with every request.
"""
