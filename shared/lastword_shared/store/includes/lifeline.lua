-- Whether a worker's connection to this primary is open. See lifelines.py.
local function has_lifeline(worker)
  return call('PUBSUB', 'NUMSUB', args.channels .. worker)[2] > 0
end
