;; Raises floating-point exceptions at each launch, and publishes the result.
(func $launch (type $launch)
  (call $host.set-metric (i32.const 0) (i32.const 0) (f64.div (f64.convert_i32_u (local.get 1)) (f64.load (i32.const 2048))))
  (global.get $run))
