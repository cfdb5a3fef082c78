"""The parts of a cluster, in base units.

Fields are named after the catalogue's, which says what they mean.
"""

from typing import NamedTuple

from explorer.model.arrays import Array, Flags


class Accelerator(NamedTuple):
    gpus_per_server: Array
    system_gpus: Array
    rack_servers: Array
    coherent_host: Flags
    bf16_flop_per_s: Array
    fp8_flop_per_s: Array
    fp4_flop_per_s: Array
    int8_flop_per_s: Array
    matmul_efficiency: Array
    low_precision_matmul_efficiency: Array
    sustained_share: Array
    low_precision_sustained_ratio: Array
    low_precision_expert_ratio: Array
    streaming_share: Array
    port_maturity: Array
    expert_port_maturity: Array
    transpose_bytes: Array
    softmax_op_per_s: Array
    hbm_bytes: Array
    hbm_bytes_per_s: Array
    hbm_busy_share: Array
    runtime_bytes: Array
    fragmentation: Array
    memory_spread: Array
    tdp_w: Array
    static_power_share: Array
    cap_exponent: Array
    saturating_clock: Array
    scale_up_bytes_per_s: Array
    host_link_bytes_per_s: Array
    pcie_bytes_per_s: Array
    system_price_usd: Array
    system_power_w: Array
    included_parts_usd: Array  # of the system price: what the bill lists on lines of its own
    included_parts_w: Array
    parts_price_ratio: Array  # 1, unless the system price is too low to hold those parts at their own prices
    rental_usd_per_gpu_s: Array
    delivery_s: Array
    failure_scale: Array


class ScaleUp(NamedTuple):
    switched: Flags
    load_store: Flags
    link_retry: Flags
    over_pcie: Flags
    max_domain: Array
    radix: Array
    efficiency: Array
    reduction_efficiency: Array
    hop_latency_s: Array
    step_latency_s: Array
    message_s: Array
    compute_share: Array
    switch_usd_per_byte_per_s: Array
    switch_w_per_byte_per_s: Array
    cable_usd_per_byte_per_s: Array
    optics_usd_per_byte_per_s: Array
    copper_reach_m: Array
    bit_error_rate: Array
    encryption_overhead: Array
    encryption_latency_s: Array
    encryption_w_per_byte_per_s: Array
    link_window_packets: Array


class ScaleOut(NamedTuple):
    link_retry: Flags
    efficiency: Array
    latency_s: Array
    adaptive_efficiency: Array
    flows: Array
    congestion_loss: Array
    pause_share: Array
    core_bytes_per_s: Array
    cpu_share: Array
    adaptive_price_share: Array
    selective_price_share: Array
    nic_price_ratio: Array
    bit_error_rate: Array
    packet_bytes: Array
    go_back_packets: Array
    go_back_overlap: Array
    selective_packets: Array
    selective_timeout_s: Array
    go_back_timeout_s: Array
    link_window_packets: Array
    collision_scale: Array
    manager_appliances: Array
    licence_usd_per_s: Array


class Nic(NamedTuple):
    price_usd: Array
    power_w: Array


class Switch(NamedTuple):
    ports: Array
    rack_units: Array
    reduces: Flags
    port_bytes_per_s: Array
    latency_s: Array
    price_usd: Array
    power_w: Array
    reduction_price_share: Array
    most_breakout: Array


class Link(NamedTuple):
    price_usd: Array
    power_w: Array
    cable_usd: Array
    split_usd: Array
    speed_exponent: Array
    reach_m: Array
    failures_per_s: Array
    flaps_per_s: Array


class Host(NamedTuple):
    dram_usd_per_byte: Array
    dram_w_per_byte: Array
    dram_bytes_per_s: Array
    usable_memory_share: Array
    link_efficiency: Array
    offload_stall_share: Array
    core_usd: Array
    core_w: Array
    cores_per_gpu: Array
    copy_bytes_per_s: Array
    bounce_bytes_per_s: Array
    hbm_usd_per_byte: Array
    hbm_w_per_byte: Array
    in_flight_bytes: Array
    reads_in_flight: Array
    least_loader_cores: Array


class Pool(NamedTuple):
    path_efficiency: Array
    adapter_bytes_per_s: Array
    latency_s: Array
    chassis_bytes: Array
    chassis_servers: Array
    chassis_bytes_per_s: Array
    chassis_usd: Array
    chassis_w: Array
    adapter_usd: Array
    extra_usd_per_byte: Array
    chassis_failures_per_s: Array
    usable_peer_share: Array


class Drive(NamedTuple):
    read_bytes_per_s: Array
    write_bytes_per_s: Array
    read_iops: Array
    usable_share: Array
    usd_per_byte: Array
    base_usd: Array
    power_w: Array
    failures_per_s: Array


class Storage(NamedTuple):
    write_share: Array
    usd_per_byte: Array
    usd_per_byte_per_s: Array
    w_per_byte: Array
    w_per_byte_per_s: Array
    open_s: Array
    local_open_s: Array
    request_bytes: Array
    object_usd_per_byte: Array
    object_usd_per_byte_per_s: Array
    object_w_per_byte_per_s: Array
    object_latency_s: Array
    object_server_bytes_per_s: Array
    shard_bytes: Array
    network_efficiency: Array
    network_usd_per_byte_per_s: Array
    network_w_per_byte_per_s: Array
    gpudirect_usd: Array


class Cooling(NamedTuple):
    pue: Array
    rack_gpus: Array
    fan_share: Array
    usd_per_w: Array
    rack_usd: Array
    building_usd_per_w: Array
    rent_ratio: Array
    failure_scale: Array
    repair_scale: Array
    rack_pitch_m: Array
    rack_rise_m: Array
    support_rack_units: Array
    rack_unit_w: Array


class PowerFeed(NamedTuple):
    conversion_saving: Array
    usd_per_w: Array
    failure_scale: Array


class Facility(NamedTuple):
    owned: Flags
    rent_usd_per_j: Array
    upkeep: Array
    life_s: Array
    lead_s: Array


class Management(NamedTuple):
    servers: Array
    servers_for_each_more: Array
    server_usd: Array
    server_w: Array
    unmanaged_servers: Array
    manager_usd: Array
    manager_w: Array
    inband_links: Array
    inband_ports: Array
    inband_uplinks: Array
    inband_switch_usd: Array
    inband_switch_w: Array
    inband_cable_usd: Array
    oob_links: Array
    oob_ports: Array
    oob_switch_usd: Array
    oob_switch_w: Array
    oob_cable_usd: Array
    box_rack_units: Array
    compute_rack_pdus: Array
    support_rack_pdus: Array
    pdu_w: Array
    pdu_usd: Array


class Services(NamedTuple):
    installation_share: Array
    freight_share: Array
    on_site_s: Array
    spare_link_share: Array
    spare_switch_share: Array
    spare_drive_share: Array
    tray_swap_s: Array


class Reliability(NamedTuple):
    gpu_per_s: Array
    hbm_per_s: Array
    host_per_s: Array
    power_supply_per_s: Array
    dram_per_s: Array
    nic_per_s: Array
    software_per_s: Array
    switch_per_s: Array
    scale_up_switch_per_s: Array
    rerouted_share: Array
    long_flap_share: Array
    flap_stall_s: Array
    all_planes_share: Array
    link_repair_s: Array
    init_s: Array
    domain_init_s: Array
    swap_share: Array
    repair_s: Array
    checkpoint_overhead_s: Array
    min_interval_s: Array
    local_miss_share: Array
    memory_miss_share: Array


class Site(NamedTuple):
    electricity_usd_per_j: Array
    lifetime_s: Array
    cost_of_capital: Array
    packet_loss: Array  # NaN where the fabric's own figure stands
    failure_rate_scale: Array
    restart_s: Array
    utilization: Array
    extra_capex_usd: Array
    unreleased_delivery_s: Array
    maintenance: Array
    warranty_s: Array
    maintenance_after_warranty: Array
    licence_usd_per_gpu_s: Array
    staff_usd_per_j: Array
    busy_power_share: Array
    idle_power_share: Array
    carbon_g_per_j: Array
    depreciation: Array


class Library(NamedTuple):
    """The collective library."""

    launch_s: Array
    ll_efficiency: Array
    simple_latency: Array
    chunking: Array
    proxy_s: Array
    most_rails: Array
    fan_in_slowdown: Array
    tree_efficiency: Array
    all_to_all_efficiency: Array
    nvls_steps: Array
    all_to_all_steps: Array
    sharp_compute_ratio: Array


class Cluster(NamedTuple):
    """The architect's choices, as numbers."""

    gpus: Array
    domain: Array
    link_encryption: Flags
    rails: Array  # 0 with no scale-out fabric
    nic_bytes_per_s: Array
    planes: Array
    rail_aligned: Flags
    rail_only: Flags
    oversubscription: Array
    pod_gpus: Array  # 0 with no pods
    adaptive_routing: Flags
    go_back_n: Flags
    in_network_reduction: Flags
    hbm_bytes: Array
    host_memory_bytes: Array
    cpu_cores: Array
    pool_bytes: Array
    pool_in_peers: Flags
    pool_over_scale_out: Flags
    drives: Array
    drive_bytes: Array
    shared_bytes_per_s: Array
    shared_bytes: Array
    object_bytes_per_s: Array
    object_bytes: Array
    storage_nic_bytes_per_s: Array
    gpudirect_storage: Flags
    rack_w: Array
    pcie_efficiency: Array  # of collectives between the domains of one server
    pcie_step_s: Array
    fails_over: Flags  # whether a NIC that loses a plane goes on over the others
    power_share: Array  # each accelerator's limit over the power at which it has its full speed; at most 1
    shed_w: Array  # its rating less its limit
    spare_fraction: Array


class Hardware(NamedTuple):
    """Everything about a design that does not depend on the workload's plan."""

    cluster: Cluster
    gpu: Accelerator
    scale_up: ScaleUp
    scale_out: ScaleOut
    nic: Nic
    switch: Switch
    optics: Link
    nic_optics: Link
    pluggable: Link  # what the scale-up fabrics' optical prices are quoted for
    copper: Link
    host: Host
    pool: Pool
    drive: Drive
    storage: Storage
    cooling: Cooling
    feed: PowerFeed
    facility: Facility
    management: Management
    services: Services
    reliability: Reliability
    site: Site
    library: Library
