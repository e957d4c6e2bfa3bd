package vocabulary

import "strings"

// Tone is what a word says about readiness when it holds.
type Tone uint8

// The tones. Those from Busy on stand in the way of readiness.
const (
	Neutral Tone = iota // says nothing, or is not known
	Step                // a milestone on the way: Initialized
	Live                // ready for a service, unfinished for a task: Running
	Good                // Ready
	Busy                // Provisioning
	Held                // waiting for something else: Pending, Paused
	Bad                 // may yet recover: Degraded
	Fatal               // Failed
)

// tones holds single words, and phrases whose words would mislead one by one.
var tones = indexByWord(map[Tone]string{
	Step: `initialized initialised scheduled launched registered submitted started approved validated resolved
		verified assigned allocated admissible fetched downloaded pulled built prepared limited created responsive`,
	Live: `running run`,
	Good: `ready available healthy succeeded successful successfully success complete completed done finished
		established reconciled synced synchronized synchronised insync uptodate programmed accepted admitted
		deployed installed applied provisioned configured exists active activated enabled bound attached
		connected online up ok okay green valid stable steady normal operational serving published issued
		passed pass compliant enforced released ingested loaded mounted imported restored updated upgraded current
		latest atlatestknown readytouse inuse live alive functional converged promoted executed present reachable
		satisfied consistent processed advertised propagated generated realized realised resolvedrefs
		provided normally wellformed balanced fulfilled`,
	Busy: `reconciling progressing progress inprogress processing creating provisioning initializing initialising
		installing deploying updating upgrading configuring starting restarting scaling scalingup scalingdown
		rollingout rolling rollback rollingback migrating restoring recovering syncing applying issuing building
		preparing deleting terminating stopping draining remediating resizing importing cloning bootstrapping
		retrying uninstalling new init replacing resuming finalizing finalising decommissioning rebalancing rotating
		pausing suspending joining promoting reconfiguring repairing expanding synchronizing
		synchronising verifying validating evicting rebooting executing installready requestready`,
	Held: `pending waiting awaiting wait queued paused suspended stopped hibernated hibernating blocked partially
		partial held required needed needs delayed cordoned`,
	Bad: `degraded error errors errored err failing failure failures down offline red yellow warn warning warnings
		critical missing lost broken crash crashloop crashloopbackoff backoff timeout timedout expired conflict
		conflicted conflicting rejected denied forbidden unschedulable unknown outofsync outdated outofdate
		notfound deleted terminated misconfigured faulted insufficient exceeded stuck unsupported notok
		pressure fallback recoverable duplicate exception drifted disrupted rolledback abnormal unrecoverable
		orphan orphaned corrupt corrupted revoked`,
	Fatal: `failed fail stalled terminal fatal invalid aborted canceled cancelled`,
})

// indexByWord turns lists of words, separated by white space, into a map from each word to its tone.
func indexByWord(lists map[Tone]string) map[string]Tone {
	all := map[string]Tone{}
	for tone, list := range lists {
		for word := range strings.FieldsSeq(list) {
			all[word] = tone
		}
	}
	return all
}

// wordSet is a set of words in lower case.
type wordSet map[string]bool

// newWordSet takes words that are separated by white space.
func newWordSet(list string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// has reports whether text is in the set, ignoring letter case and all that is not a letter.
func (s wordSet) has(text string) bool {
	var b buffer
	return s[string(b.fold(text))]
}

var (
	// negations reverse the meaning of a word that follows them.
	negations = newWordSet(`not no non never without cannot unable`)

	// newVersionWords open a type such as UpdateAvailable, which tells of a new version and not of readiness.
	newVersionWords = newWordSet(`update updates upgrade upgrades new newer`)

	// workNouns mean work under way when they are a whole phase. Among other words, as in
	// UpgradeAvailable, they say nothing.
	workNouns = newWordSet(`upgrade update install restart scale scaleup scaledown rollout failover switchover
		maintenance`)

	// failedRunPhases are the phases, other than the Fatal ones, in which a task has ended without success.
	failedRunPhases = newWordSet(`error errored failure timeout timedout deadlineexceeded denied rejected terminated`)

	// taskWords are the last words of kinds that run to an end.
	taskWords = newWordSet(`job run task workflow backup restore migration build analysis experiment evaluation test scan
		import export snapshot operation request execution upgrade promotion rollback upload download dump benchmark`)

	// historyWords are the words, in the singular, of fields that tell of the past or of side work.
	historyWords = newWordSet(`history event attempt transition log revision version run job task step stage backup
		snapshot operation action condition recent latest old`)

	// wholeObjectWords stand for all of an object, or for its controller's work on all of it, whatever its kind.
	wholeObjectWords = newWordSet(`all fully overall resource resources reconcile reconciliation sync remote condition is`)

	// generationVerbs mark a field such as reconciledGeneration as another name for observedGeneration.
	// With other words, as in templateGeneration, the field may hold the generation of another object.
	generationVerbs = newWordSet(`observed reconciled evaluated applied synced processed handled successful deployed`)
)
