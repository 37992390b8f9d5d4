"""Tests the hint module and header. install.sh runs it with the Python into which the wheel went."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import cugate

INCLUDE = Path(__file__).resolve().parents[1] / "host/include"
RECORDER = '#include <stdio.h>\nvoid cugate_hint(const char *k, const char *v) { printf("%s=%s\\n", k, v); }'
REQUEST_RECORDER = """
#include <stdio.h>
unsigned long cugate_open_request(const char *name, const char *waited, const char *deadline) {
    static unsigned long last = 1ul << 40;
    printf("open %s,%s,%s\\n", name ? name : "", waited, deadline);
    return ++last;
}
void cugate_close_request(unsigned long number) { printf("close %lu\\n", number - (1ul << 40)); }
"""
REQUESTS = ["open chat,500us,2000us", "open ,0us,", "close 1", "close 2"]
REQUESTS_IN_PYTHON = """
import datetime, cugate
first = cugate.Request("2000us", name="chat", waited=datetime.timedelta(microseconds=500))
with cugate.request():
    first.close()
    first.close()
"""
REQUESTS_IN_C = """
#include "cugate.h"
int main(void) {
    uint64_t first = cugate_request_open("chat", 500, 2000), second = cugate_request_open(NULL, 0, 0);
    cugate_request_close(first);
    cugate_request_close(second);
    return dlerror() != NULL;
}
"""
HINTS = ["model=naïve", "deadline=1500us", "request=begin", "request=end"]
IN_PYTHON = """
import contextlib, datetime, cugate
cugate.hint("model", "naïve")
with contextlib.suppress(KeyError), cugate.request(deadline=datetime.timedelta(milliseconds=1.5)):
    raise KeyError
"""
IN_C = """
#include "cugate.h"
int main(void) {
    cugate_send_hint("model", "naïve");
    cugate_deadline_us(1500);
    cugate_request_begin();
    cugate_request_end();
    return dlerror() != NULL;
}
"""


def output(*command, **env):
    return subprocess.check_output(command, env=os.environ | env, text=True).splitlines()


class Hints(unittest.TestCase):
    def build(self, source, *options):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        built = f"{folder.name}/built"
        strict = "-Wall", "-Wextra", "-pedantic", "-Werror"
        command = ["cc", *strict, f"-I{INCLUDE}", *options, "-", "-o", built, "-ldl"]
        subprocess.run(command, input=source, text=True, check=True)
        return built

    def test_hints_arrive_in_order_and_otherwise_do_nothing(self):
        recorder = self.build(RECORDER, "-xc", "-shared", "-fPIC")
        for command in [sys.executable, "-c", IN_PYTHON], [self.build(IN_C, "-xc", "-std=c99")]:
            self.assertEqual(output(*command), [])
            self.assertEqual(output(*command, LD_PRELOAD=recorder), HINTS)

    def test_requests_overlap_and_are_hints_to_an_earlier_library(self):
        earlier, recorder = (self.build(source, "-xc", "-shared", "-fPIC") for source in (RECORDER, REQUEST_RECORDER))
        for command in [sys.executable, "-c", REQUESTS_IN_PYTHON], [self.build(REQUESTS_IN_C, "-xc", "-std=c99")]:
            self.assertEqual(output(*command), [])
            self.assertEqual(output(*command, LD_PRELOAD=recorder), REQUESTS)
            self.assertEqual(output(*command, LD_PRELOAD=earlier)[1:], 2 * ["request=begin"] + 2 * ["request=end"])

    def test_the_module_finds_the_real_library(self):
        self.assertFalse(cugate.is_active())
        wrapper = Path(sys.executable).with_name("cugate"), "run", "--policy=passthrough", "--"
        self.assertEqual(output(*wrapper, sys.executable, "-c", IN_PYTHON + "print(cugate.is_active())"), ["True"])

    def test_what_would_be_misread_is_refused(self):
        with self.assertRaisesRegex(TypeError, "20ms"), cugate.request(deadline=20):
            pass
        with self.assertRaisesRegex(TypeError, "timedelta"):
            cugate.Request(waited=0.5)
        with self.assertRaisesRegex(ValueError, "NUL"):
            cugate.hint("key", "cut\0short")

    def test_the_package_is_typed(self):
        self.assertTrue(Path(cugate.__file__).with_name("py.typed").exists())


if __name__ == "__main__":
    unittest.main()
