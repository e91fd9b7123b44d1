package loop

import "time"

// Goroutines take work in turn, so a longer wait would keep alive far more than are needed.
const poolIdle = 20 * time.Millisecond

// Pool runs each function in a goroutine of its own, and reuses goroutines that have just ended one.
// A new goroutine's stack is copied several times as it grows, which costs a tenth of an attempt.
type Pool chan func()

// Go never blocks.
func (p Pool) Go(work func()) {
	select {
	case p <- work:
	default:
		go p.serve(work)
	}
}

func (p Pool) serve(work func()) {
	idle := time.NewTimer(poolIdle)
	for {
		work()
		idle.Reset(poolIdle)
		select {
		case work = <-p:
		case <-idle.C:
			return
		}
	}
}
