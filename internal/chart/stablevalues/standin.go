package stablevalues

// StandIns runs the job's chart once, with a stand-in for each generated value. Times stay as they are held,
// unless a password is made from them.
// What differs from the real render was made from a generated value. The files are for comparing and must never be applied.
func StandIns(job Job) (map[string]string, error) {
	held := map[string]value{}
	secret := map[string]bool{}
	for _, r := range job.Held.records {
		held[r.Site] = value{text: r.Value, key: r.Key}
		secret[r.Site] = len(r.secrets()) > 0
	}
	src := newTrialSource(job.Now)
	pass := &Pass{orders: job.Held.orders, supply: func(c *call) (value, error) {
		actual, isHeld := held[c.site()]
		switch {
		case c.request.sort() != TypeTime || secret[c.site()]:
			return c.request.standIn(src, actual)
		case isHeld:
			return actual, nil
		}
		return c.request.draw(src)
	}}
	pass.Restart()
	return job.Chart(pass)
}
