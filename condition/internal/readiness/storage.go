package readiness

func volumeClaimReady(r resource) Verdict {
	switch r.status.Str("phase") {
	case "Bound":
		return met("is bound")
	case "Lost":
		return Verdict{Failed, "Lost", "phase is Lost: its volume no longer exists"}
	}
	return Verdict{Pending, "Unbound", "is not bound to a volume yet"}
}

func volumeReady(r resource) Verdict {
	switch r.status.Str("phase") {
	case "Available":
		return met("is available")
	case "Bound":
		return met("is bound")
	case "Failed":
		return phaseVerdict(r, Failed)
	}
	return phaseVerdict(r, Pending)
}

func attachmentReady(r resource) Verdict {
	if r.status.Get("attached").IsTrue() {
		return met("is attached")
	}
	return Verdict{Pending, "NotAttached", Explain("is not attached yet", r.status.Get("attachError").Str("message"))}
}
