package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settings are the command's flags. Their defaults give the table in the docs.
type settings struct {
	rows                               []row
	repeats, wakes, owners, apart      int
	crowd, changes, ticks              int
	applied, overdue, secrets          int
	refused, copies, strangers         int
	waits, items, selected, restarted  sizes
	fleets                             sizes
	sample, step, idle, period, spread time.Duration
	cpuProfile, heapProfile            string
}

// parseSettings reports a mistake to usage, as well as returning it.
func parseSettings(args []string, usage io.Writer) (*settings, error) {
	s := &settings{rows: rows, waits: sizes{2000, 100000}, items: sizes{100, 1000}, selected: sizes{1000, 10000}, restarted: sizes{250, 2500}, fleets: sizes{100, 1000}}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.Func("rows", "the `names` to measure (default "+rowNames()+")", s.choose)
	flags.IntVar(&s.repeats, "repeats", 3, "how often each time is measured")
	flags.DurationVar(&s.sample, "sample", 300*time.Millisecond, "how long one side runs in one repeat, where CPU time is measured")
	flags.DurationVar(&s.step, "step", 200*time.Millisecond, "row external: how long a step takes")
	flags.Var(&s.items, "items", "row linear: the `sizes` of a pass")
	flags.IntVar(&s.applied, "applied", 1000, "row apply: the objects of the step")
	flags.IntVar(&s.owners, "owners", 100, "row requests: the owners")
	flags.IntVar(&s.crowd, "crowd", 200, "rows busy and unmet: the owners that await one object")
	flags.IntVar(&s.changes, "changes", 100, "row busy: how often another key changes")
	flags.IntVar(&s.ticks, "ticks", 50, "row ticks: how often the status changes before it is ready")
	flags.Var(&s.selected, "selected", "row selection: the `sizes` of the selection")
	flags.IntVar(&s.overdue, "overdue", 1000, "row overdue: the owners")
	flags.DurationVar(&s.spread, "spread", 20*time.Second, "row overdue: the most that jitter adds to a delay")
	flags.Var(&s.restarted, "restarted", "row restart: the `sizes` of the fleet; row strangers takes the first")
	flags.Var(&s.fleets, "fleets", "rows teardown, controllers, rescheduled and annotation: the `sizes` of the fleet")
	flags.IntVar(&s.refused, "refused", 192, "row outage: the objects of the step")
	flags.IntVar(&s.copies, "copies", 300, "row copies: the namespaces")
	flags.IntVar(&s.strangers, "strangers", 10000, "row strangers: the objects that belong to no workflow")
	flags.IntVar(&s.secrets, "secrets", 2000, "row secrets: how many there are")
	flags.Var(&s.waits, "waits", "row waits: the `sizes` of the fleet")
	flags.IntVar(&s.apart, "apart", 2000, "row waits: the owners that each side has to itself; the two share the rest")
	flags.IntVar(&s.wakes, "wakes", 500, "row waits: the updates in one repeat")
	flags.DurationVar(&s.idle, "idle", 35*time.Second, "row waits: how long the fleet is watched at rest")
	flags.DurationVar(&s.period, "period", 5*time.Second, "row waits: the RequeueAfter of the polling peer")
	flags.StringVar(&s.cpuProfile, "cpuprofile", "", "write a CPU profile of the whole run to this `file`")
	flags.StringVar(&s.heapProfile, "heapprofile", "", "rows waits and strangers: write a heap profile of the last fleets to this `file`")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	var err error
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: choose rows with -rows", flags.Arg(0))
	case min(s.repeats, s.wakes, s.owners, s.apart, s.crowd, s.changes, s.ticks, s.applied, s.overdue, s.secrets, s.refused, s.copies, s.strangers) < 1,
		min(s.sample, s.step, s.idle, s.period, s.spread) <= 0:
		err = errors.New("a count or a duration is not positive: see -help for the defaults")
	default:
		return s, nil
	}
	fmt.Fprintln(usage, err)
	return nil, err
}

func (s *settings) choose(list string) error {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.name == name }) {
			return fmt.Errorf("there is no row %q: choose from %s", name, rowNames())
		}
	}
	s.rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !slices.Contains(names, r.name) })
	return nil
}

func rowNames() string {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	return strings.Join(names, ",")
}

// sizes is a flag of positive numbers, smallest first.
type sizes []int

func (s *sizes) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int(*s)), "[]"), " ", ",")
}

func (s *sizes) Set(list string) error {
	*s = nil
	for text := range strings.SplitSeq(list, ",") {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return errors.New("give positive numbers, separated by commas")
		}
		*s = append(*s, n)
	}
	slices.Sort(*s)
	*s = slices.Compact(*s)
	return nil
}
