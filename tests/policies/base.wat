;; What every test policy shares. Addresses below 1024 are the generator's, and the rest of the first
;; page is the policy's own.
(memory (export "memory") 2)

;; Arguments go round the second page.
(global $free (mut i32) (i32.const 65536))
(func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
  (if (i32.gt_u (i32.add (global.get $free) (local.get $size)) (i32.const 131000))
    (then (global.set $free (i32.const 65536))))
  (global.get $free)
  (global.set $free (i32.and (i32.add (global.get $free) (i32.add (local.get $size) (i32.const 7))) (i32.const -8))))

(global $closed i32 (i32.const 2))
(global $ask i32 (i32.const 3))
(global $run i32 (i32.const 0))
(global $hold i32 (i32.const 1))
