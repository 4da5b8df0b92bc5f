package stablevalues

import (
	"maps"
	"slices"
)

// orderBudget bounds the passes spent on finding the order that an earlier render happened to get.
const orderBudget = 48

// ordering is one call of keys or values on a map with more than one key.
type ordering struct {
	site, file string
	sorted     []string
}

func (p *Pass) keys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, p.orderedKeys(dict)...)
	}
	return keys
}

func (p *Pass) values(dict map[string]any) []any {
	values := []any{}
	for _, key := range p.orderedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}

// orderedKeys gives the keys for which an order is held, and then the rest alphabetically.
func (p *Pass) orderedKeys(dict map[string]any) []string {
	sorted := slices.Sorted(maps.Keys(dict))
	site := p.sites("keys")[0]
	if len(sorted) < 2 {
		return sorted
	}
	p.orderings = append(p.orderings, ordering{site: site, file: p.File(), sorted: sorted})
	held := without(p.orders[site], without(p.orders[site], sorted))
	return append(held, without(sorted, held)...)
}

// rotated gives the orders in which Go walks a small map: its own, from any start.
func (o ordering) rotated(by int) []string { return slices.Concat(o.sorted[by:], o.sorted[:by]) }

// recoverOrders finds the map orders under which the chart gives what is deployed.
func (s *session) recoverOrders(chart Chart, base *Pass) map[string][]string {
	orders := map[string][]string{}
	maps.Copy(orders, base.orders)
	files := s.misorderedFiles(chart, base)
	budget := orderBudget
	for _, o := range base.orderings {
		best := 0
		for by := 0; files[o.file] && by < len(o.sorted) && budget > 0; by++ {
			if by == 0 && base.orders[o.site] == nil {
				continue
			}
			budget--
			if gain := s.orderGain(s.reordered(chart, base, map[string][]string{o.site: o.rotated(by)})); gain > best {
				best = gain
				orders[o.site] = o.rotated(by)
			}
		}
	}
	return orders
}

// misorderedFiles returns the files with a field that depends on map order and differs from what is deployed.
func (s *session) misorderedFiles(chart Chart, base *Pass) map[string]bool {
	all := map[string][]string{}
	for _, o := range base.orderings {
		all[o.site] = o.rotated(1)
		if base.orders[o.site] != nil {
			all[o.site] = o.sorted
		}
	}
	files := map[string]bool{}
	for _, c := range s.reordered(chart, base, all) {
		if current := s.deployed.leaf(c.destination(), ""); current != nil && current.text != c.before.text {
			files[c.file] = true
		}
	}
	return files
}

func (s *session) reordered(chart Chart, base *Pass, orders map[string][]string) []change {
	if len(orders) == 0 {
		return nil
	}
	for site, order := range base.orders {
		if orders[site] == nil {
			orders[site] = order
		}
	}
	trial, err := s.run(chart, orders, s.replay(base, nil))
	if err != nil {
		return nil // A chart that fails under this order did not get it.
	}
	return base.output.changes(trial.output)
}

// orderGain counts the fields that come to equal what is deployed, less those that cease to.
func (s *session) orderGain(changes []change) int {
	gain := 0
	for _, c := range changes {
		switch current := s.deployed.leaf(c.destination(), ""); {
		case current == nil:
		case current.text == c.after.text:
			gain++
		case current.text == c.before.text:
			gain--
		}
	}
	return gain
}

// usedOrders drops the orders that the pass did not ask for, and those that are alphabetical anyway.
func (p *Pass) usedOrders() map[string][]string {
	used := map[string][]string{}
	for _, o := range p.orderings {
		if order := p.orders[o.site]; !slices.IsSorted(order) {
			used[o.site] = order
		}
	}
	return used
}
