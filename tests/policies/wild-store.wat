;; Writes far outside its memory.
(func $launch (type $launch)
  (i32.store (i32.const -4) (i32.const 1))
  (global.get $run))
