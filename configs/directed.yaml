# Push-sum on a graph with one-way links. Run it from the project's root.
nodes: 6
topology:
  name: file
  path: configs/directed.edges
  directed: true
algorithm: {name: push-sum}
