;; Takes a job's priority as its mode, and logs or publishes what the optional interfaces tell it.
(data (i32.const 1024) "ended" "launches" "time" "others")

;; Logs the string whose place and length are at 2048.
(func $log-answer (call $host.log (i32.load (i32.const 2048)) (i32.load (i32.const 2052))))

(func $job-joined (type $job-joined)
  (call $host.set-job-mode (local.get 0) (local.get 4))
  (call $tenants.of-job (local.get 0) (i32.const 2048))
  (if (i32.load (i32.const 2052)) (then (call $log-answer))))

(func $job-changed (type $job-changed)
  (call $job-joined (local.get 0) (local.get 1) (local.get 2) (local.get 3) (local.get 4) (local.get 5) (local.get 6)
    (local.get 7)))

;; When the last `deadline` hint came.
(global $hinted (mut i64) (i64.const 0))

;; Logs the name, and publishes under it the time that was allowed. That counts from the arrival, or for a request that
;; hints mark, which has no client, from its `deadline` hint.
(func $request-began (type $request-began)
  (call $host.log (local.get 4) (local.get 5))
  (if (local.get 7) (then
    (call $host.set-metric (local.get 4) (local.get 5)
      (f64.convert_i64_u (i64.sub (local.get 8) (select (local.get 6) (global.get $hinted) (local.get 2))))))))

(func $request-ended (type $request-ended) (call $host.log (i32.const 1024) (i32.const 5)))

(func $hint (type $hint)
  (if (i32.eq (local.get 2) (i32.const 8)) (then (global.set $hinted (call $host.now))))
  (call $host.log (local.get 3) (local.get 4)))

(func $pending-changed (type $pending-changed)
  (call $pending.of-job (local.get 0) (i32.const 2048))
  (call $host.set-metric (i32.const 1029) (i32.const 8) (f64.convert_i32_u (i32.load (i32.const 2048))))
  (call $host.set-metric (i32.const 1037) (i32.const 4) (f64.convert_i64_u (i64.load (i32.const 2056)))))

;; Logs this GPU, and the first other.
(func $gpus-changed (type $gpus-changed)
  (call $gpus.current (i32.const 2048))
  (call $log-answer)
  (call $gpus.others (local.get 0) (i32.const 2048))
  (call $host.set-metric (i32.const 1041) (i32.const 6) (f64.convert_i32_u (i32.load (i32.const 2052))))
  (if (i32.load (i32.const 2052)) (then
    (i64.store (i32.const 2048) (i64.load (i32.load (i32.const 2048))))
    (call $log-answer))))
