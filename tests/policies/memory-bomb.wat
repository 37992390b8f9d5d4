;; Grows its memory and touches every page, without end.
(func $launch (type $launch) (local $at i32)
  (loop
    (drop (memory.grow (i32.const 1)))
    (i32.store (local.tee $at (i32.add (local.get $at) (i32.const 4096))) (i32.const 1))
    (loop
      (i32.store (local.tee $at (i32.add (local.get $at) (i32.const 4096))) (i32.const 1))
      (br_if 0 (i32.and (local.get $at) (i32.const 0xffff))))
    (br 0))
  unreachable)
