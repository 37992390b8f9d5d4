//! End-to-end tests: the real `cugate` binary and library, C clients, and the simulated GPU.

mod harness;

mod simulated_driver;
