"""The package inside somebody else's process: signals, threads, forks, terminals and other libraries."""

import _thread
import contextlib
import logging
import multiprocessing
import os
import pty
import re
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import langevin

pytestmark = [pytest.mark.usefixtures("command"), pytest.mark.filterwarnings("ignore::langevin.RunWarning")]

SCRIPT = Path(sysconfig.get_path("scripts"), "langevin")
ENDLESS = dict(particles=1000, steps=10**11, device="cpu")


def positions(seed=0):
    return langevin.sample("ring", particles=5000, steps=20, seed=seed, device="cpu")["position"].values.tolist()


def python(program, **environment):
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def interrupted_once_running():
    """Python's own thread sends the interrupt, which it can do only if the run has released the GIL."""

    class Trigger(logging.Handler):
        def emit(self, record):
            if "running on" in record.getMessage():
                threading.Timer(0.2, _thread.interrupt_main).start()

    log, trigger = logging.getLogger("langevin"), Trigger()
    log.addHandler(trigger)
    log.setLevel(logging.INFO)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            yield caught
    finally:
        signal.signal(signal.SIGINT, previous)
        log.removeHandler(trigger)
        log.setLevel(logging.NOTSET)


def test_ctrl_c_stops_a_run_and_the_next_one_works():
    before = positions()
    with interrupted_once_running() as caught:
        langevin.sample(**ENDLESS, output="run.h5")
    assert caught.value.result.attrs["status"] == langevin.open("run.h5").attrs["status"] == "interrupted"
    assert caught.value.result.attrs["steps_done"] > 0
    with interrupted_once_running():
        langevin.train(data="synthetic", net="4 P P", epochs=10**6, device="cpu")
    assert positions() == before


def test_no_signal_handler_is_installed():
    def caught():
        return re.search(r"SigCgt:\s*(\w+)", Path("/proc/self/status").read_text())[1]

    langevin.sample(particles=1, steps=1, output="run.h5")
    assert not int(caught(), 16) & sum(1 << (number - 1) for number in (signal.SIGTERM, signal.SIGUSR1))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_get_the_same_bits():
    expected = [positions(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(positions, range(3))) == expected
    with multiprocessing.get_context("fork").Pool(2) as forks:
        assert forks.map_async(positions, range(3)).get(60) == expected
        with pytest.raises(RuntimeError, match="spawn"):
            forks.apply_async(langevin.sweep, ["small"]).get(60)


def test_a_terminal_gets_a_bar_and_a_pipe_nothing(capfd):
    leader, follower = pty.openpty()
    program = "import langevin, signal; signal.signal(signal.SIGINT, signal.default_int_handler); signal.alarm(60); "
    program += f"langevin.sample(**{ENDLESS})"
    with subprocess.Popen([sys.executable, "-c", program], stderr=follower) as child:
        os.close(follower)
        shown = b""
        try:
            while b"particle-steps/s" not in shown:
                shown += os.read(leader, 1000)
        finally:
            child.send_signal(signal.SIGINT)
        assert child.wait(60) == -signal.SIGINT
    os.close(leader)
    positions()
    assert capfd.readouterr() == ("", "")


def test_it_lives_beside_other_copies_of_hdf5_in_either_order():
    run = "langevin.sample(particles=9, steps=9, output='a.h5', force=True, device='cpu')"
    check = f"own = h5py.File('b.h5', 'w'); own['x'] = {run}['mean']; "
    check += f"assert h5py.File('a.h5')['mean'][-1] == own['x'][-1]; {run}"
    python(f"import h5py, langevin; {check}")
    python(f"import langevin; {run}; import h5py; {check}")


def test_the_wheels_command_is_the_binary(command):
    def installed(*words):
        return subprocess.run([SCRIPT, *words], capture_output=True, text=True)

    assert installed("--version").stdout == f"langevin {langevin.__version__}\n" == command("--version").stdout
    assert installed("sample", "--particles=9", "--device=cpu", "-oa.h5").stdout == command("show a.h5").stdout
    assert installed("sample", "--steps=-1").returncode == installed("sample", "--step").returncode == 2
    job = installed("sample", "--slurm=2", "--print-script").stdout
    assert f"langevin={SCRIPT}\n" in job and f"langevin={SCRIPT}\n" in langevin.sample(
        slurm=2, print_script=True, output="b.h5"
    )
    assert python("import sys, _langevin; print('numpy' in sys.modules)") == "False\n"

    with subprocess.Popen(
        [SCRIPT, "sample", "--steps=1e11", "--device=cpu", "-oc.h5"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        child.stderr.readline()
        time.sleep(0.1)
        child.send_signal(signal.SIGINT)
        assert (child.wait(60), child.stderr.read()) == (75, b"")


def test_nvrtc_is_found_among_the_packages_that_python_can_import():
    """The driver and the wheel are of a release that this machine cannot have elsewhere."""
    sources = {
        "driver/libcuda.so.1": "int cuInit() { return 100; } int cuDriverGetVersion(int* v) { *v = 77000; return 0; }",
        "site/nvidia/cu77/lib/libnvrtc.so.77": "int nvrtcVersion(int* a, int* b) { *a = 77; *b = 7; return 0; }",
    }
    for library, source in sources.items():
        Path(library).parent.mkdir(parents=True)
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=source.encode(), check=True)
    program = "import sys, langevin; sys.path.insert(0, 'site'); print(langevin.doctor(device='cpu')['nvrtc'])"
    assert python(program, LD_LIBRARY_PATH="driver", LD_PRELOAD="") == "77.7\n"
