"""The columns that qualify a price are used, or the list is refused with their names. The prices are made up."""

import pytest

from rentbench.plugins.plugin_utils.config.price_list import read_price_list
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.report.sheets.rows import summary_row
from support.records import made_run
from support.reports import content_in


@pytest.fixture
def saved(tmp_path):
    def save(text, name="p.csv"):
        """Write a list whose lines are parted by ` | `."""
        (tmp_path / name).write_text(text.replace(" | ", "\n") + "\n")
        return tmp_path / name

    return save


def hourly_costs(results, listed):
    content = content_in(results, prices_file=listed)
    return {cell.label: summary_row(cell, content.prices)["usd_per_hour"] for cell in content.cells}


@pytest.mark.parametrize(
    "text",
    [
        "gpu,pricing,price | H100,on_demand,3 | H100,spot,1",
        "type,market,price | H100,OnDemand,3 | H100,Preemptible,1",
        "name,type,price | H100,Pay as you go,3 | H100,Low Priority,1",
        "gpu,lifecycle,price | H100,normal,3 | H100,spot,1",
        "gpu,anything,price | H100,,3 | H100,interruptible,1",
        "gpu,availability,price | H100,on-demand,3 | H100,spot,1",
        "gpu,is_spot,price | H100,0,3 | H100,1,1",
        "gpu,Preemptible?,price | H100,N,3 | H100,Y,1",
        "GPU,On-Demand,Spot | H100,$3.00,$1.00",
        "gpu,price,spot price,spot discount,storage price | H100,3,1,67%,0.1",
        "gpu,gpus,price per GPU,spot price | H100,8,3,1",
        "Spot and other prices | gpu,spot,price | H100,false,3 | H100,true,1",
        "gpu,price per day,spot price | H100,72,1",
        "On-demand and spot prices | gpu,price,spot price | H100,3,1",
        "gpu,gpus,usd_per_hour,usd_per_gpu_hour,spot_usd_per_node_hour | H100,8,24,3,8",
    ],
)
def test_a_spot_price_is_an_offer_of_its_own(saved, text):
    assert read_price_list(saved(text)) == {"h100": 3, "h100@spot": 1}


@pytest.mark.parametrize(
    ("text", "offer"),
    [
        ("gpu,spot price | H100,2", "spot"),
        ("gpu,purchase option,price | H100,Reserved 1 Year,2", "reserved 1 year"),
        ("gpu,TermType,LeaseContractLength,PurchaseOption,price | H100,Reserved,3yr,No Upfront,2", "reserved 3 years"),
        ("gpu,commitment_months,price | H100,12,2", "reserved 12 months"),
        ("gpu,reserved_years,price | H100,3,2", "reserved 3 years"),
        ("gpu,plan,price | H100,committed,2", "reserved"),
        ("gpu,reserved_3y_price | H100,2", "reserved 3 years"),
        ("gpu,cloud_type,price | H100,COMMUNITY,2", "community"),
        ("gpu,description,price | H100,Spot instance,2", "spot"),
        ("gpu,commitment,price | H100,12,2", "reserved"),
        ("gpu,reserved,price | H100,1 year,2", "reserved 1 year"),
        ("gpu,commitment,price per hour | H100,monthly,2", "reserved"),
    ],
)
def test_a_price_on_other_terms_is_never_the_types_own(saved, text, offer):
    assert read_price_list(saved(text)) == {f"h100@{offer}": 2}


@pytest.mark.parametrize(
    "text",
    [
        "gpu,price per month | H100,2190",
        'gpu,price,billing | H100,"2,190",monthly',
        "gpu,price,period | H100,72,day",
        "gpu,price,unit | H100,0.05,GPU-minute",
        "gpu,price,interval | H100,0.05,min",
        "gpu,$/sec | H100,0.000833333",
        "gpu,price,unitOfMeasure | H100,3,1 Hour",
        "gpu,price | H100,$2190/mo",
        "gpu,price,billing | H100,3,per second",
        "gpu,gpus,price,unit | H100,8,24,node-hour",
        "gpu,gpus,price,unit | H100,8,3,per GPU per hour",
        "gpu,price per 8 GPUs | H100,24",
        "gpu,gpu_model,price per machine | 8,H100,24",
        "gpu,gpus,GPU price per node | H100,8,24",
        "instance,gpu,gpus,$/GPU/min | big,H100,8,0.05",
        "gpu,price,period | H100,2190,1 month",
        "gpu,price per GPU (8x) | H100,3",
        "Sky's prices per month | gpu,price | H100,2190",
        "Prices per node | gpu,gpus,price | H100,8,24",
        "Monthly review | gpu,price | H100,3",
        "gpu,gpu_count,price per instance,price per GPU,monthly price | H100,8,24,3,17280",
        "gpu,gpu_count,price per GPU | H100,0.5,1 | H100,1/7,2 | H100,1,3",
        "gpu,gpu_fraction,price | H100,0.5,1.6 | H100,1,3",
        "gpu,price,term | H100,3,0 months | Total,3,",
        "gpu,price,in stock | H100,2,no | H100,3,yes",
        "gpu,price,date,lead time,notes | H100,3,2026-01-05,2 weeks,from their web site",
    ],
)
def test_any_unit_gives_dollars_per_gpu_hour(saved, text):
    assert read_price_list(saved(text)) == {"h100": pytest.approx(3)}


@pytest.mark.parametrize(
    "text",
    [
        "gpu,gpus,price per GPU | H100,1-8,3",
        "gpu,qty,price per GPU | H100,0,3",
        "gpu,min gpus,price | H100,8,3",
        "gpu,price,billing | H100,3,per minute",
        "gpu,price,payment | H100,3,credit card",
        "gpu,price,payment | H100,3,prepaid",
        "gpu,price,period,scope | H100,3,2026-Q1,global",
        "gpu,price,spot | H100,3,60%",
        "gpu,price,reserved | H100,3,Contact sales",
        "gpu,price,plan | H100,3,128GB RAM",
        "gpu,price,availability | H100,3,sold out",
        "gpu,Discount price | H100,3",
        "gpu,Price excl. egress | H100,3",
        "gpu,price,unit,notes | H100,3,each,w/ NVLink node",
        "gpu,unitcost | H100,3",
        "gpu,gpus,instance_hour | H100,8,24",
    ],
)
def test_a_column_that_does_not_qualify_the_price_changes_nothing(saved, text):
    assert read_price_list(saved(text)) == {"h100": 3}


def test_a_further_price_takes_the_main_ones_period_and_the_rows_contract(saved):
    listed = saved("gpu,price per minute,reserved price,term | H100,0.05,0.025,1 year")
    assert read_price_list(listed) == {"h100": 3, "h100@reserved 1 year": 1.5}


def test_a_sellers_offer_keeps_its_name_however_it_is_billed(saved):
    listed = saved("provider,gpu,price per hour,billing | a,H100,3,hourly | b,H100,2,monthly")
    assert read_price_list(listed) == {"h100@a": 3, "h100@b": 2}


@pytest.mark.parametrize(
    "text",
    [
        "gpu,region,price,unit | H100,east,3,hour | H100,west,1460,month",
        "gpu,price per hour,billing | H100,3,hourly | H100,2,monthly",
    ],
)
def test_a_lower_price_by_the_month_is_reserved(saved, text):
    assert read_price_list(saved(text)) == {"h100": 3, "h100@reserved monthly": 2}


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("gpu,vram_gb,price | A100,40,1 | A100,80,2", "a10040gb", "a10080gb"),
        ("gpu,memory,price | A100,40 GB,1 | A100,80 GB,2", "a10040gb", "a10080gb"),
        ("gpu,gpu_memory_mib,price | A100,40960,1 | A100,81920,2", "a10040gb", "a10080gb"),
        ("instance,gpu,gpus,GPU Memory,price | a,A100,2,80 GB,2 | b,A100,8,640 GB HBM2e,16", "a10040gb", "a10080gb"),
        ("instance,gpu,gpus,gpu_memory,price | a,A100,2,80,2 | b,A100,8,40,16", "a10080gb", "a10040gb"),
        ("gpu,GpuInfo,price | A100,{'SizeInMiB': 40960},1 | H100,H100,2", "a10040gb", "h100"),
        ("gpu,vcpus,memory,price | A100,12,80,1 | H100,26,94,2", "a100", "h100"),
        ("instance,gpu,gpus,memory,price | a,A100,1,85,1 | b,H100,1,96,2", "a100", "h100"),
        ("gpu,pricing,price | H100,flex-start,1 | H100,on demand,2", "h100@flex-start", "h100"),
        ("gpu,variant,price | A100,40GB,1 | A100,80GB PCIe,2", "a10040gb", "a10080gbpcie"),
        ("gpu,vram,price | H100,80,1 | H100,94,2", "h100", "h100nvl"),
        ("gpu,vram,price | A100,10,1 | RTX 4090,48,2", "a10010gb", "rtx409048gb"),
        ("gpu,form factor,price | H100,PCIe,1 | H100,SXM5,2", "h100pcie", "h100"),
        ("gpu,interface,vram,price | A100,PCIe,80,1 | H200,PCIe,141,2", "a10080gbpcie", "h200nvl"),
        ("instance,gpu,gpus,price | one_h100_pcie,H100,1,1 | one_h100_sxm5,H100,1,2", "h100pcie", "h100"),
        ("gpu,price | L40S 48GB,1 | H100 SXM 80GB,2", "l40s", "h100"),
        ("gpu,os,price | H100,Linux,1 | H100,Windows,2", "h100@linux", "h100@windows"),
        ("gpu,gpu_count,price per GPU | H100,8,1 | H100,1,2", "h100@8x", "h100@1x"),
        ("instance,gpu,gpus,price | pod,H100,2,2 | pod,H100,1,2", "h100@pod 2x", "h100@pod 1x"),
    ],
)
def test_products_and_machines_that_share_a_name_keep_their_own_prices(saved, text, first, second):
    assert read_price_list(saved(text)) == {first: 1, second: 2}


# Each case is a list, what its refusal says, the list after doing that, and its prices.
@pytest.mark.parametrize(
    ("text", "told", "mended", "prices"),
    [
        (
            "gpu,gpus,usd_per_month | H100,8,17520",
            "Name it 'usd_per_month per GPU' or 'usd_per_month per instance'",
            "gpu,gpus,usd_per_month per instance | H100,8,17520",
            {"h100": 3},
        ),
        (
            "gpu,gpus,spot price | H100,8,1",
            "Name it 'spot price per GPU' or",
            "gpu,gpus,spot price per GPU | H100,8,1",
            {"h100@spot": 1},
        ),
        (
            "instance,gpu,price | big,H100,24",
            "'price per instance'. An instance also needs its number of GPUs in a column gpu_count",
            "instance,gpu,price per instance,gpu_count | big,H100,24,8",
            {"h100": 3},
        ),
        ("8x H100,24", "Add a first row .* `price per instance`", "gpu,price per instance | 8x H100,24", {"h100": 3}),
        (
            "gpu,gpus,price per node | H100,1-8,24",
            "one number in a column gpu_count, with a row for each size",
            "gpu,gpus,price per node | H100,1,3 | H100,8,24",
            {"h100": 3},
        ),
        (
            "gpu,gpus,usd_per_node_hour,usd_per_gpu_hour | H100,8,32,3",
            r"'usd_per_node_hour' and 'usd_per_gpu_hour' .* \$4 and \$3 .* remove the one that you do not pay",
            "gpu,gpus,usd_per_gpu_hour | H100,8,3",
            {"h100": 3},
        ),
        (
            "gpu,usd_per_hour,usd_per_gpu_hour | H100,24,3",
            "If one is for an instance, add 'per instance' to its heading",
            "gpu,usd_per_hour per instance,usd_per_gpu_hour,gpu_count | H100,24,3,8",
            {"h100": 3},
        ),
        (
            "gpu,hourly,monthly | H100,3,1460",
            "'hourly' and 'monthly' .* If one needs a commitment, add 'reserved'",
            "gpu,hourly,monthly reserved | H100,3,1460",
            {"h100": 3, "h100@reserved": 2},
        ),
        (
            "Sky's spot prices for March | gpu,price | H100,1",
            "in line 1 may mean that the price is not on demand. Add a column terms",
            "Sky's spot prices for March | gpu,price,terms | H100,1,spot",
            {"h100@spot": 1},
        ),
        (
            "# spot | gpu,price | H100,1",
            "'# spot' in line 1",
            "# spot | gpu,price,terms | H100,1,spot",
            {"h100@spot": 1},
        ),
        (
            "instance,gpu,gpus,price,notes | big,H100,8,3,this is per GPU",
            "'notes' may say what is priced. Add 'per GPU'",
            "instance,gpu,gpus,price per GPU,notes | big,H100,8,3,this is per GPU",
            {"h100": 3},
        ),
        (
            "Quotes for 8x H100 servers | gpu,price | H100,24",
            "in line 1 may say what is priced. Add 'per GPU' or 'per instance'",
            "Quotes for 8x H100 servers | gpu,price per instance,gpu_count | H100,24,8",
            {"h100": 3},
        ),
        (
            "gpu,price | H100,3 | Spot, | B200,2",
            "line 3: 'Spot' may apply to other rows. Say that in a column such as terms",
            "gpu,price,terms | H100,3, | B200,2,spot",
            {"h100": 3, "b200@spot": 2},
        ),
        (
            "gpu,price,billing | H100,3,on-demand/spot",
            "'billing' may mean that the price is not on demand",
            "gpu,price,billing,terms | H100,3,on-demand/spot,on demand",
            {"h100": 3},
        ),
        (
            "gpu,price_eur,price_usd | H100,2.7,3",
            "'price_eur' .* Or remove it, if another column",
            "gpu,price_usd | H100,3",
            {"h100": 3},
        ),
        (
            "gpu,amount | H100,2190",
            "columns gpu, amount has the price. Name it after what it is",
            "gpu,price per GPU per month | H100,2190",
            {"h100": 3},
        ),
        (
            "gpu,price | H100,2190",
            "'price' .* not believable.* 'per GPU per month'",
            "gpu,price per GPU per month | H100,2190",
            {"h100": 3},
        ),
        (
            "gpu,usd_per_gpu_hour,unit | H100,2190,month",
            "'usd_per_gpu_hour' says per hour, and 'unit' says per month. Correct the one",
            "gpu,usd_per_gpu_month,unit | H100,2190,month",
            {"h100": 3},
        ),
        (
            "gpu,price,billing | L4,0.125,per minute",
            "'billing' may say .* add 'per hour' to the heading 'price'",
            "gpu,price per hour,billing | L4,0.125,per minute",
            {"l4": 0.125},
        ),
        (
            "gpu,price,billing | H100,24,daily",
            "add a column unit, with each price's period",
            "gpu,price,billing,unit | H100,24,daily,day",
            {"h100": 1},
        ),
        (
            "gpu,price,unit | H100,30,10 Hours",
            "'10 Hours' in the column 'unit' .* Convert the price to one second, minute, hour",
            "gpu,price,unit | H100,3,hour",
            {"h100": 3},
        ),
        ("gpu,price,hours | H100,72,24", "'24' in the column 'hours'", "gpu,price,hours | H100,3,hour", {"h100": 3}),
        (
            "gpu,EUR per month | H100,2000",
            "'EUR per month' .* write USD in place of the currency",
            "gpu,USD per month | H100,2190",
            {"h100": 3},
        ),
        (
            "gpu,price,unit | H100,2000,EUR/month",
            "in the column 'unit'.* write USD in place of that currency",
            "gpu,price,unit | H100,2190,USD/month",
            {"h100": 3},
        ),
        (
            "gpu,monthly price | H100,€2000",
            "or for the unit that its column states",
            "gpu,monthly price | H100,2190",
            {"h100": 3},
        ),
        (
            "Prices in EUR | gpu,price | H100,2.7",
            "in line 1. Convert",
            "Prices in USD | gpu,price | H100,3",
            {"h100": 3},
        ),
        (
            "gpu,spot,price | H100,WAHR,1",
            "column 'spot' .* Write true or false",
            "gpu,spot,price | H100,true,1",
            {"h100@spot": 1},
        ),
        (
            "gpu,on_demand,price | H100,false,1",
            "'on_demand' .* Add a column terms",
            "gpu,on_demand,price,terms | H100,false,1,spot",
            {"h100@spot": 1},
        ),
        (
            "gpu,price,notes | H100,3,ask about spot",
            "'notes' .* Add a column terms, and write on demand",
            "gpu,price,notes,terms | H100,3,ask about spot,on demand",
            {"h100": 3},
        ),
        (
            "provider,gpu,price,support | a,H100,3,basic | a,H100,4,gold",
            "line 3: .* line 2, and the rows differ in 'support'.* name such a column 'offer'",
            "provider,gpu,price,offer | a,H100,3,basic | a,H100,4,gold",
            {"h100@a basic": 3, "h100@a gold": 4},
        ),
        (
            "gpu,region,date,price | H100,east,2024,2 | H100,east,2026,3 | H100,west,2026,4",
            "differ in 'date'.* Keep the rows that apply to you",
            "gpu,region,date,price | H100,east,2026,3 | H100,west,2026,4",
            {"h100@east": 3},
        ),
        (
            "instance,gpu,gpus,vram,price | a,A100,2,80,2",
            "Name it 'vram per GPU' or 'total vram'",
            "instance,gpu,gpus,total vram,price | a,A100,2,80,2",
            {"a10040gb": 1},
        ),
        (
            "instance,gpu,gpus,vram,price | a,A100,2,80,2",
            "Name it 'vram per GPU'",
            "instance,gpu,gpus,vram per GPU,price | a,A100,2,80,2",
            {"a10080gb": 1},
        ),
        (
            "gpu,gpu_price,host_price | H100,2.5,0.5",
            "'host_price' says that the price leaves out the host.* empty this cell",
            "gpu,gpu_price,host_price | H100,3,",
            {"h100": 3},
        ),
        (
            "gpu,price,includes_host | H100,2.5,no",
            "'includes_host' says that the price leaves out the host",
            "gpu,price,includes_host | H100,3,",
            {"h100": 3},
        ),
        (
            "gpu,term,payment,price | H100,1yr,Partial Upfront,1",
            "'payment' says that the price leaves out the host or a fee",
            "gpu,term,payment,price | H100,1yr,,2",
            {"h100@reserved 1 year": 2},
        ),
        (
            "instance,gpu,gpus,price | small,,,0.25 | large,,,1 | ,T4,1,0.5",
            "line 4: T4 has no instance, so its prices leave out the host. .* write the host's name there, and add",
            "instance,gpu,gpus,price | small,,,0.25 | large,,,1 | small,T4,1,0.75",
            {"t4": 0.75},
        ),
        (
            "Instance Type,GPU,PricePerUnit,Unit | big,8,24,Hrs",
            "none of the columns Instance Type, GPU, PricePerUnit, Unit names a GPU. Add a column gpu_model",
            "Instance Type,GPU,PricePerUnit,Unit,gpu_model | big,8,24,Hrs,H100",
            {"h100": 3},
        ),
    ],
)
def test_doing_what_a_refusal_says_gives_the_right_price(saved, text, told, mended, prices):
    with pytest.raises(InputError, match=told):
        read_price_list(saved(text))
    assert read_price_list(saved(mended)) == prices


def test_what_describes_a_price_in_yaml_is_not_an_offer(saved):
    with pytest.raises(InputError, match="gpus would be read as an offer for h100"):
        read_price_list(saved("h100: {price: 24, gpus: 8}", "p.yml"))
    with pytest.raises(InputError, match="Convert it to US dollars for one GPU and one hour"):
        read_price_list(saved("h100: 2190/month", "p.yml"))
    assert read_price_list(saved("gpu,price per instance,gpus | h100,24,8")) == {"h100": 3}


def test_a_gpu_without_its_host_is_refused_only_where_its_price_is_needed(saved):
    listed = saved("InstanceType,AcceleratorName,AcceleratorCount,Price | base,,,0.25 | ,L4,1,0.5 | big,H100,8,24")
    assert read_price_list(listed, ["h100"]) == {"h100": 3}
    with pytest.raises(InputError, match="line 3: L4 has no InstanceType, so its prices leave out the host"):
        read_price_list(listed, ["h100", "l4"])


def test_a_list_that_names_only_some_instances_has_whole_prices(saved):
    listed = saved("provider,instance,gpu,gpus,price | a,big,H100,8,32 | b,,H100,1,3")
    assert read_price_list(listed) == {"h100@a": 4, "h100@b": 3}


def test_a_small_instance_at_the_same_price_per_gpu_is_not_charged_as_a_large_one(results, saved):
    made_run(gpus=1).write(results)
    listed = saved("instance,gpu,gpus,price per GPU | small,H100,1,3 | big,H100,8,3")
    assert hourly_costs(results, listed) == {"1 × H100": 3}


@pytest.mark.parametrize(("heading", "usd", "terms"), [("hourly", 3, "on-demand"), ("monthly", 2190, "reserved")])
def test_a_machine_that_is_priced_by_the_month_is_paid_for_in_every_hour(results, saved, heading, usd, terms):
    made_run().write(results)
    (cell,) = content_in(results, prices_file=saved(f"gpu,{heading} | H100,{usd}")).cells
    assert cell.terms == terms


def test_the_report_names_the_spot_price_and_takes_the_cheapest_region_on_demand(results, saved):
    made_run(gpus=4).write(results)
    listed = saved(
        "cloud,pricing,gpu,sku,region,gpus,usd_per_gpu_hour | "
        "Sky,spot,H100,x4,north,4,1 | Sky,on_demand,H100,x4,north,4,2.75 | Sky,on_demand,H100,x4,south,4,2.5"
    )
    assert hourly_costs(results, listed) == {"4 × H100": 10, "4 × H100 (sky spot, borrowed runs)": 4}


def test_columns_that_agree_also_say_that_the_whole_instance_is_paid_for(results, saved):
    made_run(gpus=2).write(results)
    listed = saved("gpu,gpu_count,usd_per_hour,usd_per_gpu_hour | H100,4,10,2.5")
    assert hourly_costs(results, listed) == {"2 × H100 (4 paid for)": 10}


@pytest.mark.parametrize(
    ("card", "price"), [("NVIDIA A100-SXM4-40GB", 1), ("NVIDIA A100-SXM4-80GB", 2), ("NVIDIA A100 80GB PCIe", 2)]
)
def test_runs_take_the_price_of_their_cards_memory(results, saved, card, price):
    made_run("a100", gpu_name=card).write(results)
    listed = saved("gpu,vram,price | A100,40,1 | A100,80,2")
    assert content_in(results, prices_file=listed).prices == {"a100": price}


def test_runs_on_an_unknown_card_take_only_a_familys_single_product(results, saved):
    made_run("a100", gpu_name=None).write(results)
    with pytest.raises(InputError, match=r"are: a10040gb, a10080gb\..* keep just the product"):
        content_in(results, prices_file=saved("gpu,vram,price | A100,40,1 | A100,80,2"))
    content = content_in(results, prices_file=saved("gpu,vram,price | A100,80,2"))
    assert content.prices == {"a100": 2}
    assert any("its price for the A100 80GB is used" in note for note in content.notes)
