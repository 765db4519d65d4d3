"""Reads a timeline as a viewer would, and checks what a viewer relies on."""

import json
from collections import Counter, defaultdict


def nanoseconds(microseconds):
    return round(1000 * microseconds)


class Trace:
    def __init__(self, path):
        events = json.loads(path.read_text())["traceEvents"]
        names = {(one["pid"], one["tid"]): one["args"]["name"] for one in events if one["name"] == "thread_name"}
        self.lanes, ends = defaultdict(list), defaultdict(dict)
        for event in events:
            if event["ph"] != "M":
                event["lane"], event["began"] = names[event["pid"], event["tid"]], nanoseconds(event["ts"])
            if event["ph"] == "X":
                self.lanes[event["lane"]].append(event | {"ended": event["began"] + nanoseconds(event["dur"])})
            elif event["ph"] in "sf":
                assert event["ph"] not in ends[event["id"]]
                ends[event["id"]][event["ph"]] = event
        self.arrows = [(pair["s"], pair["f"]) for pair in ends.values()]

    def spans(self, lane, name):
        return [span for span in self.lanes[lane] if span["name"] == name]

    def innermost(self, end):
        around = [span for span in self.lanes[end["lane"]] if span["began"] < end["began"] < span["ended"]]
        return max(around, key=lambda span: span["began"])

    def bytes(self):
        """For each purpose, sender and receiver."""
        totals = Counter()
        for start, finish in self.arrows:
            ranks = (int(end["lane"].removeprefix("rank ")) for end in (start, finish))
            totals[start["name"], *ranks] += start["args"]["bytes"]
        return totals

    def assert_sound(self):
        for spans in self.lanes.values():
            open_until = []
            for span in spans:
                open_until = [end for end in open_until if end > span["began"]]
                assert all(span["ended"] <= end for end in open_until), span
                open_until.append(span["ended"])
        for start, finish in self.arrows:
            send, receive = self.innermost(start), self.innermost(finish)
            assert (send["name"], receive["name"]) == ("send", "receive") and start["began"] <= finish["began"]
            assert send["args"][f"bytes of {start['name']} to {finish['lane']}"] == start["args"]["bytes"]
