# An emulated vcgencmd: prints the thermal model's state in the firmware's formats.
# Usage: sh vcgencmd.sh STATE_FILE COMMAND...
read -r _ celsius flags hertz volts amperes < "$1" || exit 255
shift
case "$*" in
    measure_temp) echo "temp=$celsius'C" ;;
    get_throttled) echo "throttled=$flags" ;;
    "measure_clock arm") echo "frequency(0)=$hertz" ;;
    measure_volts | "measure_volts core") echo "volt=${volts}V" ;;
    pmic_read_adc)
        echo "   3V3_SYS_A current(1)=0.45000000A"
        echo "  VDD_CORE_A current(7)=${amperes}A"
        echo "   3V3_SYS_V volt(9)=3.30000000V"
        echo "  VDD_CORE_V volt(15)=${volts}0000V"
        ;;
    *)
        echo "vc_gencmd_read_response returned -1"
        echo 'error=1 error_msg="Command not registered"'
        exit 255
        ;;
esac
