;; Asks for actions without end.
(func $launch (type $launch)
  (loop
    (call $host.release (local.get 0))
    (br 0))
  unreachable)
