; Counts the ways to place queens: a search that keeps almost nothing.
(define (safe? column distance placed)
  (if (null? placed) #t
      (let ((gap (- column (car placed))))
        (if (= (* gap (- (* gap gap) (* distance distance))) 0) #f
            (safe? column (+ distance 1) (cdr placed))))))

(define (solutions size left column placed total)
  (if (= left 0) 1
      (if (= column size) total
          (solutions size left (+ column 1) placed
                     (if (safe? column 1 placed)
                         (+ total (solutions size (- left 1) 0 (cons column placed) 0))
                         total)))))

(print (solutions 10 10 0 '() 0)) ; => 724
