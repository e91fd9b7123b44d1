package app

import "log/slog"

const (
	maxIdleConnections = 4096
	// A quarter of the open files, within these bounds, is left for the stores, lookups and the API's callers.
	fewestSpareFiles, mostSpareFiles = 64, 4096
)

// fitToOpenFiles returns how many attempts and idle connections a worker can have open, and says so.
func (p *process) fitToOpenFiles() (concurrency, idle int) {
	limit := openFileLimit()
	sockets := limit - min(max(limit/4, fewestSpareFiles), mostSpareFiles)
	concurrency = max(1, min(p.Concurrency, sockets-sockets/4))
	if concurrency < p.Concurrency {
		slog.Warn("the limit on open files lowers this worker's concurrency; raise it with ulimit -n",
			"open_files", limit, "concurrency", concurrency, "wanted", p.Concurrency)
	} else if !p.embedded() {
		slog.Info("this worker's concurrency fits the limit on open files", "open_files", limit, "concurrency", concurrency)
	}
	return concurrency, max(1, min(maxIdleConnections, sockets-concurrency))
}
