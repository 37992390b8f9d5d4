// How the driver shares the GPU.
import * as raw from "cugate:scheduler/sharing@0.1.0";

/** Whether all clients are under MPS. It changes only as one joins or leaves. @returns {boolean} */
export function underMps() {
  return raw.underMps();
}
