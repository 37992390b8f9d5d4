;; Tries WASI when a timer fires, and publishes what it gets as metrics.
(import "wasi:cli/stderr@0.2.1" "get-stderr" (func $stderr (result i32)))
(import "wasi:cli/environment@0.2.1" "get-environment" (func $environment (param i32)))
(import "wasi:cli/exit@0.2.1" "exit" (func $exit (param i32)))
(import "wasi:io/streams@0.2.99" "[method]output-stream.write" (func $write (param i32 i32 i32 i32)))
(import "wasi:clocks/monotonic-clock@0.2.0" "now" (func $now (result i64)))
(import "wasi:random/random@0.2.3" "get-random-u64" (func $random (result i64)))
(import "wasi:sockets/network@0.2.3" "instance-network" (func $network (result i32)))
(import "wasi:sockets/network@0.2.3" "resolve-addresses" (func $resolve (param i32 i32 i32 i32)))

(data (i32.const 1024) "one\ntwo")
(func $publish (param i64) (call $host.set-metric (i32.const 0) (i32.const 0) (f64.convert_i64_u (local.get 0))))

(func $timer (type $timer)
  (call $write (call $stderr) (i32.const 1024) (i32.const 7) (i32.const 2048))
  (if (local.get 0) (then (call $exit (i32.const 1))))
  (call $publish (call $now))
  (call $environment (i32.const 2048))
  (call $publish (i64.load32_u (i32.const 2052)))
  ;; The result's case, and the error's in the next byte.
  (call $resolve (call $network) (i32.const 1024) (i32.const 3) (i32.const 2048))
  (call $publish (i64.load16_u (i32.const 2048)))
  (call $publish (call $random)))
