---
# Every sentence that a price, a demand or an objective can change. Python and the page both read this file.
#
# A rule gives its `say` if each figure that `if` names is there, and not zero, false or empty. With `each`, it does so
# for every item of a list. `brief` rules are also shown in the terminal. A part has the text of all its rules that
# hold, and a phrase has that of the first.
#
# A blank is {figure} or {figure:form}, where the form is one of FORMS in sentences.py, or a phrase. A list is written
# as "a, b and c". A figure is looked up in the item, and then further out. figures.py has them all.

parts:
  title:
    - if: not winner
      say: No machine can be recommended.
    - if: winner, demand
      say: "{winner:order}, for {winner:cost}, {demand:demand}."
    - if: winner, not demand
      say: "Cheapest: {winner:what}, for {winner:cost}."
    - if: close
      say: It is too close to call against {close:name}.

  cost:
    - if: winner.api, demand
      say: A year costs {winner.year:money}.
      brief: true
    - if: winner.machine, demand
      say: A year costs {winner.year:money}{winner:range}.
      brief: true
    - if: winner.machine, not demand
      say: >-
        One machine costs {winner.machine_usd:money} a month, and is taken to be busy in every hour{winner:range}.
      brief: true

  reasons:
    - if: not winner
      say: No machine has both a price and a usable run{.:needed}.
      brief: true
    - if: winner.api, demand
      say: An API is paid by the token, so its cost follows the average demand and not the peak.
    - if: winner.api, objective
      say: The API's speed is unknown, so it may not meet your objective.
      brief: true
    - if: winner.machine
      say: Each machine serves {winner.machine.requests_s:amount} requests a second{winner:latency}.
    - if: winner.machine.layout
      say: >-
        It runs the model as {winner.machine.replicas:count} replica{winner.machine.replicas:s} of
        {winner.machine.width:count} GPU{winner.machine.width:s} ({winner.machine.layout}).
    - if: winner.machine.flags
      say: "This sets the variant {winner.machine.variant} apart: {winner.machine.flags}."
      brief: true
    - if: winner.machine.tried
      say: "It needs the flags that --tune added: {winner.machine.tried}."
      brief: true
    - if: winner.extra, not winner.is_twin
      say: Each added machine serves {winner.extra.requests_s:amount} requests a second.
    - if: winner.machine, demand, not demand.replayed
      say: >-
        The fleet has {winner.spare:share} to spare at the peak, and a million input + output tokens cost
        {winner.per_mtok:usd}.
    - if: winner.machine.idle
      say: >-
        It is sold only as whole instances, so {winner.machine.paid:count} GPUs are paid for where
        {winner.machine.used:count} would do.
      brief: true
    - if: winner.machine.spot
      say: Spot machines are interruptible, which means that the provider can take them back at any time.
      brief: true

  alternatives:
    - if: next
      say: Next is {next:offer}, which is {next.ratio:ratio} the cost.
    - each: also_close
      say: Close behind is {.:offer}.
    - if: lasting
      say: The cheapest choice that cannot be interrupted is {lasting:offer}.
      brief: true
    - each: other_kinds
      if: fixed
      say: The cheapest fleet of fixed size is {.:offer}.
    - each: other_kinds
      if: not fixed
      say: Another way is {.:offer}.
    - each: apis
      if: not is_named
      say: The API {name} costs {.:cost}.
    - each: apis
      if: against
      say: Against the API {name}, {against:against}.
    - each: apis
      if: winner, not against
      say: As measured, a fleet of fixed size is {.:break_even}.
    - if: unpriced
      say: "Not ranked, with no price: {unpriced}."
      brief: true
    - if: too_slow
      say: "Not ranked, with no run within the objective: {too_slow}."
    - if: behind
      say: "Not ranked, with no run that kept up: {behind}."
    - if: absent
      say: There is no usable run on {absent}.
      brief: true

  assumptions:
    - if: demand.replayed
      say: One machine served the replay of {file}, bursts included, so no headroom is added to it.
    - if: demand.traced
      say: The demand is that of {file}, whose busiest minute is the peak.
    - if: demand.hours
      say: >-
        The demand repeats every {demand.hours:count} hours. A scaled fleet keeps at least one machine, and pays for
        each added one from 15 minutes earlier.
    - if: demand.varies, not demand.hours
      say: >-
        This verdict is for a fleet of fixed size. One that follows the demand can cost less: see --hourly-demand.
      brief: true
    - if: objective
      say: The objective is {objective:limit}.
    - if: not objective
      say: There is no limit on latency.
    - if: demand, not demand.replayed
      say: At least {headroom:amount}% of each machine stays free at the peak.
    - if: prices
      say: A GPU-hour costs {prices:price}.
    - each: sources
      say: For {offers}, {source} is used.
      brief: true
    - each: apis
      say: >-
        The API {name} asks {input_usd:unit_price} and {output_usd:unit_price} per million input and output tokens.
    - if: apis
      say: >-
        An API is paid for {input_tokens:amount} input and {output_tokens:amount} output tokens a request, with no
        discount for cached prompts.
    - say: A month has 730 hours. Storage, network and staff are not counted.

  trust:
    - if: measured
      say: The figures rest on {measured:evidence}.
    - if: single
      say: A single run does not show its noise, so {assumed_noise:share} is assumed.
    - if: winner.at_most, not winner.at_least
      say: Noise aside, the cost is at most this, because {winner:understated}.
      brief: true
    - if: winner.at_least, not winner.at_most
      say: Noise aside, the cost is at least this, because the latency was not measured at an arrival rate.
      brief: true
    - if: winner.at_most, winner.at_least
      say: >-
        For throughput the cost is at most this, because {winner:understated}. For the objective it is at least this,
        because the latency was not measured at an arrival rate.
      brief: true
    - if: winner.lacks_capacity, not winner.at_most
      say: The machine's capacity was not found, so it may serve more.
    - if: rival.at_most, not winner.at_most
      say: The next fleet may cost less than is shown, because {rival:understated}.
      brief: true
    - if: apis
      say: No API was tested for speed or for quality.
    - each: judged
      if: borrowed
      say: "{offer} was not measured, and may be slower than the machine whose runs it borrows."
      brief: true
    - each: judged
      if: worse_by
      say: "{label} predicts a fixed text worse than the best build: its perplexity is {worse_by:share} higher."
      brief: true
    - each: warnings
      say: "{.:severity} on {labels}: {meaning}."
    - if: imported
      say: The runs were imported, so most checks could not be made.
    - if: judged, not warnings, not imported, not fleet.lacks_capacity, not rival.lacks_capacity
      say: No check found a problem.

  measure_next:
    - if: fleet.lacks_capacity, fleet.machine.at_rate
      say: "Find the machine's capacity, with rate: auto{fleet.machine:steadily}."
      brief: true
    - if: fleet.lacks_capacity, not fleet.machine.at_rate, not fleet.machine.could_be_steady
      say: Find the machine's capacity, with higher loads or --tune.
    - if: fleet.machine.could_be_steady, not fleet.machine.at_rate
      say: Measure the machine in a steady state, with rentbench run --tune.
    - if: rival.lacks_capacity, rival.at_most, not winner.api
      say: Find the capacity of {rival.machine.measured_on}, which could overtake it.
    - if: fleet.at_least
      say: "Confirm the objective at an arrival rate, with rate: auto."
    - if: fleet.machine.idle
      say: Measure the machine with all the GPUs that are paid for.
    - if: fleet.machine.borrowed
      say: Measure on the machines of {fleet.machine.offer}.
    - if: single
      say: "Measure the noise, with repeats: 3."
    - if: close, not single
      say: Add repeats, which narrow the range.
    - if: api_matters
      say: Measure the API's speed, with rentbench run --url.
    - if: sources
      say: Ask for quotes, and give them with --price.

  changes:
    - if: below
      say: The cheapest fixed fleet is of {below.to} if the peak falls to {below.demand:amount} requests a second.
    - if: above
      say: The cheapest fixed fleet is of {above.to} if the peak rises above {above.demand:amount} requests a second.
    - if: unchanged_to
      say: No other fixed fleet is cheaper at any peak up to {unchanged_to:amount} requests a second.
    - if: apis, demand.varies
      say: At other peaks, the average is taken to stay {demand.share:share} of the peak.

  day: # the chart's title, its axis and its legend
    - say: Machines in each hour, in the cheapest fleet
    - say: Hour
    - say: Paid for in every hour
    - say: Rented by the hour
    - say: Filled by the demand

  ranking:
    - if: next
      say: Next is {next:name}, at {next.ratio:ratio} the cost.

  links:
    - each: measured
      say: See the run of {measured_on}

  columns:
    - say: Choice
    - {if: demand, say: Machines}
    - {if: demand, say: $ a month}
    - {if: demand, say: Spare}
    - {if: not demand, say: "$/M {basis} tokens"}
    - {if: not demand, say: $ a month each}
    - say: Req/s each
    - {each: latencies, say: "{latency:capital}"}
    - say: Verdict

  row:
    - say: "{.:row_name}"
    - {if: demand, say: "{.:row_machines}"}
    - {if: demand, say: "{usd:money}"}
    - {if: demand, say: "{spare:share}"}
    - {if: not demand, say: "{usd:usd}"}
    - {if: not demand, say: "{machine_usd:money}"}
    - say: "{machine.requests_s:amount}"
    - {each: waits, say: "{ms:wait}"}
    - say: "{.:verdict}"

phrases:
  order:
    - {if: api, say: "Use {.:what}"}
    - {if: machine.owned, say: "Own {.:what}"}
    - {if: machine.reserved, say: "Reserve {.:what}"}
    - say: Rent {.:what}
  what:
    - {if: api, say: "the API {name}"}
    - {if: one, say: "{machine.name}{.:interruptible}"}
    - if: is_twin
      say: >-
        {kept:count} machine{kept:s} of {machine.name}, with up to {added:count} more of {extra.offer} by the hour
    - if: mixed
      say: "{kept:count} machine{kept:s} of {machine.name}, with up to {added:count} of {extra.name} by the hour"
    - if: scaled
      say: "{fewest:count} to {added:count} {.:spot}machines of {machine.name}, scaled by the hour"
    - say: "{.:bound}{kept:count} {.:spot}machine{kept:s} of {machine.name}"
  name:
    - {if: api, say: "the API {name}"}
    - {if: mixed, say: "{machine.name} with {extra.name}"}
    - say: "{machine.name}{.:interruptible}"
  offer:
    - say: "{.:what}, for {.:cost}"
  cost:
    - {if: not demand, say: "{.:bound}{usd:usd} per million {basis} tokens"}
    - {if: fixed, say: "{usd:money} a month"}
    - say: "{.:bound}{usd:money} a month"
  bound:
    - {if: "at_most, at_least", say: "about "}
    - {if: at_most, say: "at most "}
    - {if: at_least, say: "at least "}
  understated:
    - {if: "lacks_capacity, batch", say: "the machine's capacity was not found, and the run was a batch"}
    - {if: lacks_capacity, say: "the machine's capacity was not found"}
    - {if: batch, say: "the run was a batch, not a steady load"}
    - say: some of the GPUs that are paid for were not measured
  steadily:
    - {if: could_be_steady, say: " and without num_prompts or waves"}
  noise:
    - {if: machine.margin, say: Within the noise of the runs}
    - say: If a machine is {assumed_noise:share} faster or slower
  spot:
    - {if: machine.spot, say: "interruptible "}
  interruptible:
    - {if: machine.spot, say: ", interruptible"}
  range:
    - {if: demand.replayed, say: ""}
    - {if: not high, say: ", but the runs are so noisy that the cost has no upper limit"}
    - {if: not demand, say: ". {.:noise}, the tokens cost {low:usd} to {high:usd}"}
    - {if: is_exact, say: ". {.:noise}, the cost stays the same"}
    - say: ". {.:noise}, a month costs {low:money} to {high:money}"
  demand:
    - {if: replayed, say: "at the replay's {peak:amount} requests a second"}
    - {if: varies, say: "at a peak of {peak:amount} requests a second and an average of {average:amount}"}
    - say: at a constant {peak:amount} requests a second
  latency:
    - {if: not known_waits, say: ""}
    - {if: machine.at_rate, say: ", at which {known_waits:takes}"}
    - {if: machine.batch, say: ". In a batch, which opens with a burst, {known_waits:took}"}
    - say: ", at which {known_waits:takes_at_least}"
  takes:
    - say: the {latency} takes {ms:wait}
  took:
    - say: the {latency} took {ms:wait}
  takes_at_least:
    - say: the {latency} takes at least {ms:wait}
  limit:
    - say: the {latency} within {ms:wait}
  needed:
    - {if: "at_rates, objective", say: " that kept up within the objective"}
    - {if: at_rates, say: " that kept up"}
    - {if: objective, say: " within the objective"}
  kind:
    - {if: fixed, say: fixed fleet}
    - {if: scaled, say: scaled fleet}
    - say: base with an on-demand peak
  against:
    - {if: on_spot, say: "an interruptible {.:kind} costs {ratio:ratio} as much"}
    - say: a {.:kind} costs {ratio:ratio} as much
  break_even:
    - {if: not first, say: "not cheaper than {name} at any demand"}
    - {if: not always, say: "cheaper than {name} above a peak of {first:amount} requests a second"}
    - say: first cheaper than {name} above a peak of {first:amount} requests a second, and always above {always:amount}
  price:
    - say: "{usd:unit_price} for {offer}"
  evidence:
    - {if: margin, say: "{runs:count} runs of {measured_on} {when}, within ±{margin:fine_share} at 95% confidence"}
    - say: "{runs:count} run{runs:s} of {measured_on} {when}"
  hour:
    - say: "Hour {hour:count}: {machines:count} machine{machines:s} for {rate:amount} requests a second"
  severity:
    - {if: invalid, say: INVALID}
    - say: Warning
  row_name:
    - {if: api, say: "API {name}"}
    - {if: is_twin, say: "{machine.name} + {extra.offer} by the hour"}
    - {if: mixed, say: "{machine.name} + {extra.name} by the hour"}
    - {if: scaled, say: "{machine.name}{.:interruptible}, scaled"}
    - say: "{machine.name}{.:interruptible}"
  row_machines:
    - {if: mixed, say: "{kept:count} + {fewest:count}–{added:count}"}
    - {if: scaled, say: "{fewest:count}–{added:count}"}
    - say: "{kept:count}"
  verdict:
    - {if: api, say: unknown}
    - {if: not unranked, say: "{verdict}"}
    - {if: machine.fell_behind, say: fell behind}
    - {if: not machine.kept_up, say: too short}
    - {if: unreported, say: latency not reported}
    - say: misses the objective
