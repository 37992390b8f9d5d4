import unittest

from cugate_sdk import parse


class ParseTest(unittest.TestCase):
    def test_values_as_people_type_them(self) -> None:
        self.assertEqual(list(map(parse.duration, [" 1.5 MS", "0", "2µs", "1min"])), [1_500_000, 0, 2000, 60 * 10**9])
        self.assertEqual(list(map(parse.fraction, ["25 %", ".5", "100%"])), [0.25, 0.5, 1])
        self.assertEqual((parse.count(" 4 "), parse.switch("On"), parse.switch("no")), (4, True, False))

    def test_an_ambiguous_value_is_refused_with_a_remedy(self) -> None:
        refused = {parse.duration: "5 -1ms 1e9h", parse.fraction: "1 101%", parse.count: "-1 1.5", parse.switch: "2"}
        for read, texts in refused.items():
            for text in texts.split():
                self.assertRaisesRegex(ValueError, f"`{text}` is not .*; give ", read, text)
