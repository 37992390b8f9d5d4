// Connects the SDK to the real host. Only a component can load this file.
import * as gpus from "cugate:scheduler/gpus@0.1.0";
import * as host from "cugate:scheduler/host@0.1.0";
import * as pending from "cugate:scheduler/pending@0.1.0";
import * as residency from "cugate:scheduler/residency@0.1.0";
import * as sharing from "cugate:scheduler/sharing@0.1.0";
import * as tenants from "cugate:scheduler/tenants@0.1.0";
import { imports } from "./imports.js";

Object.assign(imports, { gpus, host, pending, residency, sharing, tenants });
