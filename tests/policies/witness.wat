;; Folds all that it can read into a hash, and after each hook sets a distant timer by it. So it decides otherwise from
;; the first input that differs. It saves the hash. Unless `$fixed` is set, it traps at the second hint with the key `trap`.
(import "wasi:clocks/monotonic-clock@0.2.0" "now" (func $clock (result i64)))
(import "wasi:random/random@0.2.3" "get-random-u64" (func $random (result i64)))

(global $fixed i32 (i32.const 0))

;; The hash is at 1032, and the list that `save` gives of it is at 1024.
(data (i32.const 1024) "\08\04\00\00\08\00\00\00")
(func $fold (param i64)
  (i64.store (i32.const 1032)
    (i64.mul (i64.xor (i64.rotl (i64.load (i32.const 1032)) (i64.const 23)) (local.get 0)) (i64.const 0x100000001b3))))
(func $fold-word (param i32) (call $fold (i64.extend_i32_u (local.get 0))))
(func $fold-text (param $at i32) (param $length i32)
  (loop (if (local.get $length) (then
    (local.set $length (i32.sub (local.get $length) (i32.const 1)))
    (call $fold (i64.load8_u (i32.add (local.get $at) (local.get $length))))
    (br 1)))))
(func $fold-answer (call $fold-text (i32.load (i32.const 2048)) (i32.load (i32.const 2052))))

(func $decide (param $job i32)
  (call $fold (call $host.now))
  (call $fold (call $clock))
  (call $fold (call $random))
  (call $fold-word (call $host.under-mps))
  (call $host.launch-name (i32.const 2048)) (call $fold-answer)
  (call $tenants.of-job (local.get $job) (i32.const 2048)) (call $fold-answer)
  (call $gpus.current (i32.const 2048)) (call $fold-answer)
  (call $gpus.others (local.get $job) (i32.const 2048)) (call $fold-word (i32.load (i32.const 2052)))
  (call $pending.of-job (local.get $job) (i32.const 2048))
  (call $fold-word (i32.load (i32.const 2048))) (call $fold (i64.load (i32.const 2056)))
  (call $host.set-timer (i32.const 0)
    (i64.add (i64.const 3600000000000) (i64.shr_u (i64.load (i32.const 1032)) (i64.const 24)))))

(func $configure (type $configure) (call $fold (local.get 11)) (call $decide (i32.const 0)) (i32.const 0))
(func $save (type $save) (i32.const 1024))
(func $restore (type $restore) (call $fold-text (local.get 1) (local.get 2)) (call $decide (i32.const 0)))

(func $job-joined (type $job-joined)
  (call $host.set-job-mode (local.get 0) (global.get $ask))
  (call $fold-text (local.get 1) (local.get 2))
  (call $decide (local.get 0)))

(func $job-busy (type $job-busy) (call $host.set-timer (i32.const 1) (i64.const 1000)))
(func $timer (type $timer) (call $decide (i32.const 0)))
(func $launch (type $launch) (call $fold (local.get 15)) (call $decide (local.get 1)) (global.get $run))
(func $completed (type $completed) (call $fold (local.get 3)) (call $decide (local.get 0)))
(func $pending-changed (type $pending-changed) (call $decide (local.get 0)))
(func $gpus-changed (type $gpus-changed) (call $decide (local.get 0)))

(func $request-began (type $request-began)
  (call $fold-text (local.get 4) (local.get 5))
  (call $fold (local.get 6))
  (call $fold (local.get 8))
  (call $decide (local.get 1)))

(global $warned (mut i32) (i32.const 0))
(func $hint (type $hint)
  (if (i32.and (i32.eq (local.get 2) (i32.const 4)) (i32.eq (i32.load (local.get 1)) (i32.const 0x70617274))) (then
    (if (i32.gt_u (global.get $warned) (global.get $fixed)) (then unreachable))
    (global.set $warned (i32.const 1))))
  (call $fold-text (local.get 3) (local.get 4))
  (call $decide (local.get 0)))
