<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v10.dtd">
<nvidia_smi_log>
	<timestamp>Mon Jan  5 09:30:00 2026</timestamp>
	<driver_version>418.87.01</driver_version>
	<cuda_version>10.1</cuda_version>
	<gpu id="00000000:18:00.0">
		<product_name>Made & up</product_name>
		<uuid>GPU-00000418-0000-0000-0000-000000000000</uuid>
		<fan_speed>N/A</fan_speed>
		<clocks_throttle_reasons>
			<clocks_throttle_reason_gpu_idle>Not Active</clocks_throttle_reason_gpu_idle>
			<clocks_throttle_reason_hw_thermal_slowdown>Active</clocks_throttle_reason_hw_thermal_slowdown>
		</clocks_throttle_reasons>
		<fb_memory_usage><total>16130 MiB</total><used>1000 MiB</used><free>15130 MiB</free></fb_memory_usage>
		<ecc_errors><volatile><double_bit><total>2</total></double_bit></volatile></ecc_errors>
		<power_readings><power_draw>41.50 W</power_draw><power_limit>250.00 W</power_limit></power_readings>
		<processes>
			<process_info>
				<pid>4370</pid><type>C</type><process_name>/usr/bin/python3</process_name><used_memory>990 MiB</used_memory>
			</process_info>
		</processes>
	</gpu>
</nvidia_smi_log>
