// Values as people type them, in settings, labels and hints. A `RangeError` says what to type instead.

export const MICROSECOND = 1e3;
export const MILLISECOND = 1e6;
export const SECOND = 1e9;

/** @type {[RegExp, number][]} */
const UNITS = [
  [/^ns(ec)?$/, 1],
  [/^[uµμ]s(ec)?$/, MICROSECOND],
  [/^ms(ec)?$/, MILLISECOND],
  [/^s(ecs?|econds?)?$/, SECOND],
  [/^m(ins?|inutes?)?$/, 60 * SECOND],
  [/^h(ours?)?$/, 3600 * SECOND],
];

/** @param {string} text @param {string} expected */
function not(text, expected) {
  return new RangeError(`\`${[...text].slice(0, 80).join("")}\` is not ${expected}`);
}

/** @param {string} text */
function quantity(text) {
  const [, number, unit = ""] = /^(\d+\.?\d*|\.\d+)\s*(.*)$/.exec(text.trim().toLowerCase()) ?? [];
  return { number: Number(number), unit };
}

/** `20ms` or `1.5 s`, in nanoseconds. A bare number other than 0 is ambiguous. @param {string} text */
export function duration(text) {
  const { number, unit } = quantity(text);
  if (number === 0 && unit === "") return 0;
  const nanos = Math.round(number * (UNITS.find(([names]) => names.test(unit))?.[1] ?? NaN));
  if (nanos < 2 ** 64) return nanos;
  throw not(text, "a duration; give a number and a unit, such as 20ms or 1.5s");
}

/** `25%` or `0.25`, as a number from 0 to 1. A bare 1 or more is ambiguous. @param {string} text */
export function fraction(text) {
  const { number, unit } = quantity(text);
  if (unit === "%" && number <= 100) return number / 100;
  if (unit === "" && number < 1) return number;
  throw not(text, "a percentage; give one from 0% to 100%, with the % sign");
}

/** `0`, `4`, `1000`. @param {string} text */
export function count(text) {
  if (/^\d+$/.test(text.trim())) return Number(text);
  throw not(text, "a whole number; give 0 or more, in digits");
}

/** `on`, `true`, `yes` or `1`; `off`, `false`, `no` or `0`. @param {string} text */
function onOrOff(text) {
  if (/^(on|true|yes|1)$/i.test(text.trim())) return true;
  if (/^(off|false|no|0)$/i.test(text.trim())) return false;
  throw not(text, "a switch; give on or off");
}

export { onOrOff as switch };
