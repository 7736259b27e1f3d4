"""Runs functions on real threads, and pauses them at random where the interpreter could switch threads.

It knows nothing of what code touches, and uses nothing of mcheck's.
"""

import random
import sys
import threading
import time

PAUSE = 0.0003  # seconds, in which another thread can run a short function to its end
PATIENCE = 10


def run(functions, seed):
    """What each function returned, or the class of what it raised. The seed fixes where the pauses are."""
    rng = random.Random(seed)
    results, ready = [None] * len(functions), threading.Barrier(len(functions))

    def work(me, own):
        odds = own.choice((0, 0.03, 0.1, 0.3, 0.6))

        def pause(frame, event, argument):
            if event in ("call", "c_return") and own.random() < odds:
                time.sleep(own.random() * PAUSE)

        ready.wait()
        time.sleep(own.random() * PAUSE)
        sys.setprofile(pause)
        try:
            results[me] = functions[me]()
        except Exception as error:
            results[me] = type(error)
        finally:
            sys.setprofile(None)

    threads = [
        threading.Thread(target=work, args=(me, random.Random(rng.random())), daemon=True)
        for me in range(len(functions))
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(PATIENCE)
        if thread.is_alive():
            raise TimeoutError("a real thread has not ended")
    return results
