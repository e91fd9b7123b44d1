package schedule

import "container/heap"

// upcoming is a heap of the queues whose next delivery is not yet due, earliest first.
type upcoming []*endpointQueue

// put adds q, or moves it to where its nextDue belongs.
func (u *upcoming) put(q *endpointQueue) {
	if u.has(q) {
		heap.Fix(u, q.heapIndex)
	} else {
		heap.Push(u, q)
	}
}

func (u *upcoming) remove(q *endpointQueue) {
	if u.has(q) {
		heap.Remove(u, q.heapIndex)
	}
}

func (u upcoming) has(q *endpointQueue) bool { return q.heapIndex < len(u) && u[q.heapIndex] == q }

// nextDue is the earliest of all.
func (u upcoming) nextDue() int64 {
	if len(u) == 0 {
		return never
	}
	return u[0].nextDue
}

// The rest is heap.Interface.

func (u upcoming) Len() int { return len(u) }

func (u upcoming) Less(i, j int) bool { return u[i].nextDue < u[j].nextDue }

func (u upcoming) Swap(i, j int) {
	u[i], u[j] = u[j], u[i]
	u[i].heapIndex, u[j].heapIndex = i, j
}

func (u *upcoming) Push(item any) {
	q := item.(*endpointQueue)
	q.heapIndex, *u = len(*u), append(*u, q)
}

func (u *upcoming) Pop() any {
	last := len(*u) - 1
	q := (*u)[last]
	(*u)[last], *u = nil, (*u)[:last]
	return q
}
