package waittest

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/types"
)

const keptLogLines = 100

// logTail keeps the last lines of an operator's log.
type logTail struct {
	mu    sync.Mutex
	lines []string
}

func (l *logTail) logger() logr.Logger {
	return funcr.New(func(_, line string) { l.add(line) }, funcr.Options{Verbosity: 1})
}

func (l *logTail) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, time.Now().Format("15:04:05.000 ")+line)
	l.lines = l.lines[max(0, len(l.lines)-keptLogLines):]
}

func (l *logTail) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "\n")
}

// reconcileSink passes log lines on, and notes each reconcile. A manager has no hook
// for reconciles, and its metrics are shared by parallel tests. But a controller
// begins each reconcile by adding a reconcileID to its logger.
type reconcileSink struct {
	next        logr.Logger
	activity    *activity
	controllers *controllers
	// values has what the logger has been told of the controller and the request.
	values map[string]string
}

func (*reconcileSink) Init(logr.RuntimeInfo) {}

func (s *reconcileSink) Enabled(level int) bool { return s.next.V(level).Enabled() }

func (s *reconcileSink) Info(level int, message string, keysAndValues ...any) {
	s.next.V(level).Info(message, keysAndValues...)
}

func (s *reconcileSink) Error(err error, message string, keysAndValues ...any) {
	s.next.Error(err, message, keysAndValues...)
}

func (s *reconcileSink) WithName(name string) logr.LogSink {
	return &reconcileSink{next: s.next.WithName(name), activity: s.activity, controllers: s.controllers, values: s.values}
}

func (s *reconcileSink) WithValues(keysAndValues ...any) logr.LogSink {
	values := map[string]string{}
	maps.Copy(values, s.values)
	for i := 0; i+1 < len(keysAndValues); i += 2 {
		switch key, _ := keysAndValues[i].(string); key {
		case "controller", "namespace", "name":
			values[key] = fmt.Sprint(keysAndValues[i+1])
		case "reconcileID":
			s.activity.noteReconcile(values["controller"], objectName(values["namespace"], values["name"]))
			s.controllers.noteReconcile(values["controller"], types.NamespacedName{Namespace: values["namespace"], Name: values["name"]})
		}
	}
	return &reconcileSink{next: s.next.WithValues(keysAndValues...), activity: s.activity, controllers: s.controllers, values: values}
}
