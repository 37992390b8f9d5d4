;; Evicts whatever is on the card, and lets it come back by itself.
(func $job-joined (type $job-joined))
(func $residency-changed (type $residency-changed)
  (if (i64.ne (local.get 1) (i64.const 0)) (then (call $host.evict (local.get 0)))))
;; On a busy machine a move may be refused.
(func $move-ended (type $move-ended) (if (i32.eqz (local.get 1)) (then (call $host.evict (local.get 0)))))
