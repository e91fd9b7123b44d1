package main

import (
	"bytes"
	"io"
	"net"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/stack"
)

// inCloud gives each new rig the stores of a managed service: they answer a millisecond late, and a commit waits 2 ms for the disk.
var inCloud bool

const cloudDelay = time.Millisecond

func cloud(suite func()) func() {
	return func() {
		inCloud = true
		defer func() { inCloud = false }()
		suite()
	}
}

func (r *rig) moveStoresAway() {
	check(stack.Exec(ctx, r.database, "ALTER ROLE postgres SET commit_delay = 2000; ALTER ROLE postgres SET commit_siblings = 0"))
	r.database = strings.Replace(r.database, r.postgres.Address, r.delayed(r.postgres.Address), 1)
	r.redisAddress = r.delayed(r.redis.Address)
}

// delayed returns an address that leads to server, and holds back each of its answers.
func (r *rig) delayed(server string) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r.sink.closers = append(r.sink.closers, func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go delayAnswers(near, server)
		}
	}()
	return listener.Addr().String()
}

func delayAnswers(near net.Conn, server string) {
	defer near.Close()
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	type answer struct {
		bytes []byte
		due   time.Time
	}
	answers := make(chan answer, 1024)
	go func() {
		defer close(answers)
		buffer := make([]byte, 64<<10)
		for size, err := far.Read(buffer); err == nil; size, err = far.Read(buffer) {
			answers <- answer{bytes.Clone(buffer[:size]), time.Now().Add(cloudDelay)}
		}
	}()
	for a := range answers {
		time.Sleep(time.Until(a.due))
		_, _ = near.Write(a.bytes) // a failure ends the copy above too
	}
}
