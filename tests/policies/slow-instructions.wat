;; Stays within its fuel, but each instruction waits many cycles for the one before. A call takes several
;; milliseconds on the fastest processor, and stays far below a second on a slow one.
(func $launch (type $launch) (local $left i32) (local $value f64)
  (local.set $left (i32.const 400000))
  (loop
    (f64.add (local.get $value) (f64.const 1e300))
    f64.sqrt f64.sqrt f64.sqrt f64.sqrt f64.sqrt f64.sqrt f64.sqrt f64.sqrt
    (local.set $value)
    (br_if 0 (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
  (f64.store (i32.const 2048) (local.get $value))
  (global.get $run))
