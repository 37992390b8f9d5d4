;; Never finishes instantiating.
(func $spin (loop (br 0)))
(start $spin)
