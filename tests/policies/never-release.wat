;; Holds every launch for good.
(func $launch (type $launch) (global.get $hold))
