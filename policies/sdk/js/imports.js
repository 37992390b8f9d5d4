const unconnected = new Proxy(
  {},
  {
    get(_, name) {
      throw new Error(`\`${String(name)}\` is not connected; call it in a hook, under cugate or a FakeHost`);
    },
  },
);

/**
 * The imported interfaces of wit/scheduler.wit, by name. connect.js fills it in a component, and testing.js in a test.
 * @type {Record<string, any>}
 */
export const imports = Object.create(unconnected);
