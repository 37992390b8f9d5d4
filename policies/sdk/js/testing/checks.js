// Checks of the values that a test or a policy hands to the fake host.

/** @param {string} what @param {unknown} value @param {string} expected */
export function mustBe(what, value, expected) {
  return new TypeError(`${what} is ${typeof value === "string" ? `"${value}"` : value}; it must be ${expected}`);
}

/** @param {string} what @param {number} value */
export function whole(what, value, most = Number.MAX_SAFE_INTEGER) {
  if (Number.isInteger(value) && value >= 0 && value <= most) return value;
  throw mustBe(what, value, `a whole number from 0 to ${most}`);
}

/** @param {string} what @param {unknown} value */
export function text(what, value) {
  if (typeof value === "string") return value;
  throw mustBe(what, value, "a string");
}

/** @template T @param {string} what @param {T} value @param {T[]} choices */
export function oneOf(what, value, choices) {
  if (choices.includes(value)) return value;
  throw mustBe(what, value, `one of ${choices.map((choice) => JSON.stringify(choice)).join(", ")}`);
}

/**
 * Fills in what was left out. A misspelt key would otherwise leave a test passing for the wrong reason.
 * @template {object} T
 * @param {Partial<T>} given
 * @param {T} defaults
 * @returns {T}
 */
export function options(given, defaults) {
  if (typeof given !== "object") throw mustBe("the last argument", given, "an object of options");
  for (const key of Object.keys(given)) oneOf("an option", key, Object.keys(defaults));
  const defined = Object.entries(given).filter(([, value]) => value !== undefined);
  return { ...defaults, ...Object.fromEntries(defined) };
}
