package testbed

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
)

// Log keeps log lines up to V(1). A line reads like
//
//	15:04:05.000 name "level"=0 "msg"="Starting workers" "controller"="owner"
//
// and an error's line has "error"= in place of "level"=.
type Log struct {
	mu    sync.Mutex
	lines []string
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() logr.Logger {
	return funcr.New(func(name, args string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.lines = append(l.lines, time.Now().Format("15:04:05.000")+" "+name+" "+args)
	}, funcr.Options{Verbosity: 1})
}

// Lines returns the lines that contain all the parts.
func (l *Log) Lines(parts ...string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var found []string
	for _, line := range l.lines {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			found = append(found, line)
		}
	}
	return found
}

// tail returns the last n lines.
func (l *Log) tail(n int) string {
	lines := l.Lines()
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
