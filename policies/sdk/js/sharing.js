// How the driver shares the GPU.
import { imports } from "./imports.js";

/** Whether all clients are under MPS. It changes only as one joins or leaves. @returns {boolean} */
export function underMps() {
  return imports.sharing.underMps();
}
