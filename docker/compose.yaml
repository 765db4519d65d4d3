# Four hosts, each with a private volume at /data; only /work, for the results, is shared.
#
#     docker compose -f docker/compose.yaml up --build --detach
#     docker compose -f docker/compose.yaml cp site-0.csv site0:/data/     # and so on, for each site
#     docker compose -f docker/compose.yaml exec site0 \
#         mpirun -hosts site0,site1,site2,site3 -n 4 python -m dog_mpi 'data.path=/data/site-{node}.csv'
name: dog_mpi

x-image: &image
  build: {context: .., dockerfile: docker/Dockerfile, target: host}

x-site: &site
  <<: *image
  init: true
  depends_on:
    keys: {condition: service_completed_successfully}
  environment: {MPIR_CVAR_CH4_NETMOD: ofi, FI_PROVIDER: tcp}

services:
  keys:
    <<: *image
    command: [host.sh, keys]
    volumes: [keys:/keys]
  site0: {<<: *site, hostname: site0, volumes: ["keys:/keys:ro", "work:/work", "data0:/data"]}
  site1: {<<: *site, hostname: site1, volumes: ["keys:/keys:ro", "work:/work", "data1:/data"]}
  site2: {<<: *site, hostname: site2, volumes: ["keys:/keys:ro", "work:/work", "data2:/data"]}
  site3: {<<: *site, hostname: site3, volumes: ["keys:/keys:ro", "work:/work", "data3:/data"]}

networks:
  default: {internal: true}

volumes: {keys: {}, work: {}, data0: {}, data1: {}, data2: {}, data3: {}}
